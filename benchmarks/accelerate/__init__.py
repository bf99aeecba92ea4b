"""What cudacourse.accelerate() gains: on single calls, and on programs from other projects."""
