// Call holds a video call with one Agent while it sends a file to another.
// The video travels as datagrams, because a late frame is useless. The file travels as a stream.
//
//	mooring up &
//	export MOORING_SERVER=127.0.0.1
//	MOORING_TOKEN=$(mooring token bob) go run ./examples/call answer alice &
//	MOORING_TOKEN=$(mooring token archive) go run ./examples/call answer alice &
//	MOORING_TOKEN=$(mooring token alice) go run ./examples/call dial bob archive recording.mp4
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mooring/mooring/pkg/agent"
)

const (
	callLength = 2 * time.Second
	frameEvery = time.Second / 25
)

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	answering := len(args) == 2 && args[0] == "answer"
	dialling := len(args) == 4 && args[0] == "dial"
	if !answering && !dialling {
		return errors.New("usage: call answer CALLER, or call dial CALLEE ARCHIVE FILE")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	connecting, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	a, err := agent.Connect(connecting, agent.Config{Server: os.Getenv("MOORING_SERVER"), Token: os.Getenv("MOORING_TOKEN")})
	if err != nil {
		return err
	}
	defer a.Close()
	context.AfterFunc(ctx, a.Close)
	if answering {
		return answer(ctx, a, args[1])
	}

	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return call(ctx, a, args[1]) })
	both.Go(func() error { return upload(ctx, a, args[2], args[3]) })
	return both.Wait()
}

// call sends video frames for callLength, and counts those that come back.
func call(ctx context.Context, a *agent.Agent, callee string) error {
	peer, err := a.Dial(ctx, callee)
	if err != nil {
		return err
	}
	defer peer.Close()
	first := peer.Path()
	ctx, hangUp := context.WithTimeout(ctx, callLength)
	defer hangUp()

	var sent, received int
	var camera sync.WaitGroup
	camera.Go(func() {
		frame := make([]byte, agent.MaxDatagram)
		ticks := time.Tick(frameEvery)
		for ctx.Err() == nil {
			if peer.SendDatagram(frame) != nil {
				return
			}
			sent++
			<-ticks
		}
	})
	for {
		_, err = peer.ReceiveDatagram(ctx)
		if err != nil {
			break
		}
		received++
	}
	camera.Wait()
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	fmt.Printf("call with %s: %d frames sent, %d received, path %v then %v\n", peer.Name(), sent, received, first, peer.Path())
	return nil
}

// upload sends a file, and waits for the receiver's checksum of it.
func upload(ctx context.Context, a *agent.Agent, archive, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	peer, err := a.Dial(ctx, archive)
	if err != nil {
		return err
	}
	defer peer.Close()
	stream, err := peer.OpenStream(ctx)
	if err != nil {
		return err
	}
	sum := sha256.New()
	size, err := io.Copy(stream, io.TeeReader(file, sum))
	if err != nil {
		return err
	}
	if err := stream.(interface{ CloseWrite() error }).CloseWrite(); err != nil {
		return err
	}
	theirs, err := io.ReadAll(io.LimitReader(stream, sha256.Size))
	if err != nil {
		return err
	}
	if !bytes.Equal(theirs, sum.Sum(nil)) {
		return fmt.Errorf("%s received something else", archive)
	}
	fmt.Printf("file to %s: %d bytes arrived intact\n", peer.Name(), size)
	return nil
}

// answer accepts calls and files from one caller, until it is interrupted.
func answer(ctx context.Context, a *agent.Agent, allowed string) error {
	listener, err := a.Listen(func(caller string) bool { return caller == allowed })
	if err != nil {
		return err
	}
	log.Printf("ready: answering as %s", a.Name())
	var calls sync.WaitGroup
	defer calls.Wait()
	for {
		peer, err := listener.Accept(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		calls.Go(func() { mirror(ctx, peer) })
		calls.Go(func() {
			if stream, err := peer.AcceptStream(ctx); err == nil {
				store(stream)
			}
		})
	}
}

// mirror sends each frame back, in place of a real screen and camera.
func mirror(ctx context.Context, peer *agent.Peer) {
	defer peer.Close()
	for {
		frame, err := peer.ReceiveDatagram(ctx)
		if err != nil || peer.SendDatagram(frame) != nil {
			return
		}
	}
}

// store reads a file and answers with its checksum, in place of writing it to a disk.
func store(stream net.Conn) {
	defer stream.Close()
	sum := sha256.New()
	_, err := io.Copy(sum, stream)
	if err == nil {
		_, err = stream.Write(sum.Sum(nil))
	}
	if err != nil {
		log.Printf("a file from %v: %v", stream.RemoteAddr(), err)
	}
}
