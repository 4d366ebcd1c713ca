plain: plain
late: early
typed: [yes, 0644, 1_0, off, "1:30", 1:30]
