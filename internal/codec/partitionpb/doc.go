// Package partitionpb has the generated types of partition.proto: the statuses, calls and
// results that gateways exchange about partitions and the persistent messages in them.
package partitionpb
