"""What training runs on: the device, the processes, the clock and signals."""
