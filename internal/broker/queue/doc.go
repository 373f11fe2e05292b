// Package queue stores persistent messages and delivers them to consumers. One
// mechanism serves mailboxes, named queues and durable subscriptions.
//
// # Turns
//
// One goroutine, Engine.Run, owns all state. Each exported method of the Engine only
// submits a call to that goroutine. One iteration of its loop is called a turn:
//
//  1. Run the calls that are waiting. They change memory and collect writes.
//  2. Dispatch: assign ready messages to consumers that have credit.
//  3. Commit all of the turn's writes to the Store as one batch.
//  4. Run the callbacks, which send the receipts and the deliveries.
//
// No client hears of a change before the commit that holds it. So a receipt, a delivery
// and its count all survive a crash, and the calls that arrive during one fsync share the
// next. A budget (budget.go) keeps each turn short, and a scheduler (scheduler.go) shares
// the turns fairly between clients.
//
// # The path of a persistent message
//
//  1. The broker builds it with NewMessage (message.go) and passes it to Enqueue (enqueue.go).
//  2. The Engine checks that it is not a resend (dedup.go), finds its queue or its topic's
//     durable subscriptions (queue.go, binding.go), and checks their limits (limits.go, quota.go).
//  3. Each of those queues gets an entry (entry.go), which is all that stays in memory.
//     The commit (turn.go) writes the entry and the envelope as part of a page (page.go).
//     The sender then gets its receipt.
//  4. Dispatch (dispatch.go) picks a consumer (consumer.go). If the consumer has a selector,
//     a search finds its messages (filters.go, search.go, index.go).
//  5. The entry is leased to the consumer under a delivery tag, and after the commit the
//     envelope goes to the client's Sink (deliver.go).
//  6. The consumer calls Settle (settle.go). An acknowledgement removes the entry. A rejection
//     requeues it, or makes it a dead letter if it is out of tries (deadletter.go). If the client
//     disconnects instead, the message is requeued when its grace period ends (client.go).
//
// # The rest of the model
//
//	group.go, exclusive.go   ordered groups and exclusive consumers, which limit whom dispatch may pick
//	withdraw.go              consumers that stop waiting for a message
//	retained.go              the latest value of each topic
//	will.go                  messages that are sent when a client stays away
//	unused.go                durable subscriptions that expire
//	session*.go              the stored sessions of MQTT clients, with their queues and packet ids
//	query.go, remove.go      what operators ask
//
// # In a cluster
//
// Each partition has an Engine of its own (partition.go). An Engine changes another
// partition only through its outbox (outbox.go). A transaction that spans partitions
// uses a two-phase commit (transaction.go). A subscription to a pattern has a replica in
// every partition (replica.go).
package queue
