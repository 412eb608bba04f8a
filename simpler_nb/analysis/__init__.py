"""Questions about a Program, a Trace and a Dump. Nothing here knows whether a run was modelled or captured."""
