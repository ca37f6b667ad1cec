"""The files of OpenSM, ibsim and ibdmchk, one format to a module."""
