// Package prooftest has only tests, of what a whole Perch promises when things
// go wrong: failing storage, a full disk, wrong clocks, kill -9, races, odd
// requests and a long run. It also moves a Perch through an archive, and opens
// the data of earlier versions. Most of the tests put a load on Perch, and then
// audit what it holds against what it acknowledged.
package prooftest
