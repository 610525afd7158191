//go:build !race

package transport

func raceSync() {}
