"""The rules about what a kernel does on the device, where the simulator differs."""
