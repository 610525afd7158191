package launch

import "os"

// forwarded are the signals that the launcher heeds. The console itself tells the ranks of an interrupt.
var forwarded = []os.Signal{os.Interrupt}

// stops reports whether s asks a job to end.
func stops(os.Signal) bool { return true }
