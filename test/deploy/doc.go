// Package deploy tests Mooring where operators put it: behind a cloud's NAT or
// a proxy, in network namespaces, and in the containers of docker-compose.yml.
// The script deploy/test prepares and runs the last.
package deploy
