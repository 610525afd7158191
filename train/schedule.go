package train

import (
	"fmt"
	"maps"
	"strings"

	"github.com/gaggle-ml/gaggle/optim"
)

// rescheduled returns an optimizer whose schedule has been passed through a function.
func rescheduled(o optim.Optimizer, change func(optim.Schedule) optim.Schedule) optim.Optimizer {
	switch o := o.(type) {
	case optim.SGD:
		o.Schedule = change(scheduleValue(o.Schedule))
		return o
	case optim.AdamW:
		o.Schedule = change(scheduleValue(o.Schedule))
		return o
	case *optim.SGD:
		return rescheduled(*o, change)
	case *optim.AdamW:
		return rescheduled(*o, change)
	}
	return o
}

// withRunLength returns an optimizer whose cosine schedule, if it has one with no length, lasts for so many steps.
func withRunLength(o optim.Optimizer, steps int) optim.Optimizer {
	return rescheduled(o, func(s optim.Schedule) optim.Schedule {
		if cosine, ok := s.(optim.Cosine); ok && cosine.Steps == 0 {
			cosine.Steps = steps
			return cosine
		}
		return s
	})
}

// scheduleValue returns a copy of the built-in schedule that s points to, or else s itself.
func scheduleValue(s optim.Schedule) optim.Schedule {
	switch s := s.(type) {
	case *optim.Step:
		return *s
	case *optim.Cosine:
		return *s
	}
	return s
}

// scheduleType names the type of a user's own schedule, alike for a value and for a pointer to it.
func scheduleType(s optim.Schedule) string {
	return strings.TrimPrefix(fmt.Sprintf("%T", s), "*")
}

// withValueSchedule returns a checkpoint's settings in a form that can be compared with the current ones.
//
// A checkpoint may record a schedule that was given by pointer as just its type, such as "*optim.Step".
// It then says nothing of the schedule's fields, so it matches any schedule of that type.
func withValueSchedule(stored, current settings) settings {
	name, isPointer := strings.CutPrefix(stored["schedule"], "*")
	if !isPointer {
		return stored
	}
	stored = maps.Clone(stored)
	stored["schedule"] = name

	bothStep := name == "optim.Step" && strings.HasPrefix(current["schedule"], "step ")
	bothCosine := name == "optim.Cosine" && strings.HasPrefix(current["schedule"], "cosine ")
	if bothStep || bothCosine {
		stored["schedule"] = current["schedule"]
		stored["warmup-steps"] = current["warmup-steps"]
	}
	return stored
}
