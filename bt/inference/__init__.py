"""Items and a backend in, responses out: what is asked, in chunks that survive a kill."""
