"""What real applications send, from the files that tracing tools write."""
