# Reads the hosts' journals (journalctl -o short-unix, merged by time) of a roll that went one broker at a time.
# Prints the milliseconds per broker in which Kafka was ready for the next step and nothing had taken it:
#   1. from the exit of a process to the start of the next;
#   2. from when that one served and was in every ISR to the first sign of an election;
#   3. from when it led the last of its partitions (or, with no election, from the start of 2) to the next stop.

function end_turn(stop) {
    if (elected) to_election += elected - ready
    if (stop) to_stop += stop - (elected ? leading : ready)
    ready = elected = 0
}

/systemd\[1\]: Stopping kafka\.service/ { if (turns++) end_turn($1) }
/systemd\[1\]: kafka\.service: Main process exited/ { exited = $1 }
/systemd\[1\]: Started kafka\.service/ { to_start += $1 - exited }
/Kafka Server started/ || ready && / ISR updated to / { ready = $1; elected = 0 }
ready && / starts at leader epoch / { if (!elected) elected = $1; leading = $1 }

END {
    if (turns < 2 || !ready) exit 1
    end_turn(0)
    printf "%.0f %.0f %.0f\n", 1000 * to_start / turns, 1000 * to_election / turns, 1000 * to_stop / (turns - 1)
}
