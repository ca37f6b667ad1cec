"""The files of ibnetdiscover, ibsim, OpenSM and ibdmchk, in and out."""
