// Package simulation tests the executor's promises: a script starts at most once, GitLab
// gets exactly one result, nothing is left, and a cancel ends in bounded time.
//
// It drives the real lifecycle, podstatus, jobstore and replicas packages with two or three
// runners, a model cluster and a model GitLab, on one goroutine at a time and a virtual clock.
// A history follows from its seed alone. docs/develop/tests.md says how to replay one.
package simulation
