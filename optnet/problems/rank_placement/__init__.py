"""The problem `rank-placement`: on which host each rank of a job runs."""
