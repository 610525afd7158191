package cpu

import (
	"fmt"
	"strings"
	"sync"
	"testing"
)

func TestAHelpersPanicReachesTheCaller(t *testing.T) {
	workers := newTeam(2, grain)
	defer workers.close()
	var both sync.WaitGroup // makes each worker take one piece
	both.Add(2)
	defer func() {
		if cause := fmt.Sprint(recover()); !strings.HasPrefix(cause, "broken") {
			t.Errorf("recovered %s", cause)
		}
	}()
	workers.run(&step{
		size: func(int) (int, int) { return 2, grain },
		run: func(worker, _, _ int) {
			both.Done()
			both.Wait()
			if worker == 1 {
				panic("broken")
			}
		},
	}, 1)
}
