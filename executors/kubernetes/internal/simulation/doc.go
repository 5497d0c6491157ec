// Package simulation tests the executor's promises: a script starts only as often as its job allows and never
// twice at once, GitLab gets one true result, nothing is left, and a cancel ends in bounded time. A workspace has one pod
// at a time and one owner for life, there are never more than max, and none stays taken.
//
// It drives the real lifecycle, podstatus, jobstore, replicas and workspaces packages with two or three
// runners, a model cluster and a model GitLab, on one goroutine at a time and a virtual clock.
// A history follows from its seed alone. docs/develop/tests.md says how to replay one.
package simulation
