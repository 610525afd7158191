package poll

import (
	"context"
	"fmt"
	"time"
)

type noticeKey struct{}

// WithNotice returns a context whose long waits are explained to notice, which several goroutines may call at once.
// Waits happen far below whoever can show a line, so the function travels with the context that bounds them.
func WithNotice(ctx context.Context, notice func(string)) context.Context {
	if notice == nil {
		return ctx
	}
	return context.WithValue(ctx, noticeKey{}, notice)
}

// HasNotice reports whether a context has somebody to tell of its waits.
func HasNotice(ctx context.Context) bool { return ctx.Value(noticeKey{}) != nil }

// Noticef says what is awaited, if the context has somebody to tell.
func Noticef(ctx context.Context, format string, args ...any) {
	if notice, ok := ctx.Value(noticeKey{}).(func(string)); ok {
		notice(fmt.Sprintf(format, args...))
	}
}

// NoticeIfLong is like Noticef, but only once a wait has lasted so long. Call ended when it is over.
func NoticeIfLong(ctx context.Context, long time.Duration, format string, args ...any) (ended func()) {
	timer := time.AfterFunc(long, func() { Noticef(ctx, format, args...) })
	return func() { timer.Stop() }
}
