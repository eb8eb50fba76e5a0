"""What compiling, planning and launching cost the host."""
