"""Each fault is written as it would arise: as a kernel that is right on everyday inputs."""
