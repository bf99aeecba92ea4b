"""What is timed: the tables in gpu.py and cpu.py, each family's jobs, and the sweeps."""
