package fileshell

import (
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
)

// One request's paths become the arguments of one program.
const (
	maxBatchPaths = 500
	maxBatchBytes = 48 << 10
	maxStatAnswer = 8 << 20
	maxStatTries  = 3
)

var (
	statLine = regexp.MustCompile(`^(\S+) (\d+) (\d+) (\d+) ([^:]+):(.+)$`)

	errStatAnswer = errors.New("the host's description of its files is incomplete; they may be changing")
)

// An Entry describes one path.
type Entry struct {
	// Problem is OK for a path that exists. Any other leaves only its Detail set.
	Problem Reply

	Mode        fs.FileMode
	Size        int64
	UID, GID    int
	User, Group string // the number, for one without a name
	Link        string
	Unreadable  bool
	SHA256      []byte // nil unless it was asked for, and the host has a checksum program
}

// Stat describes the paths, in their order. It takes the flags [Follow] and [Sum].
func (c *Client) Stat(paths []string, flags ...Flag) ([]Entry, error) {
	var batches []*statBatch
	for len(paths) > 0 {
		n := batchSize(paths)
		batches = append(batches, c.sendStat(paths[:n], flags))
		paths = paths[n:]
	}

	var all []Entry
	for _, batch := range batches {
		entries, err := batch.result()
		// A file that vanishes between the script's steps leaves a line missing.
		for try := 1; errors.Is(err, errStatAnswer) && try < maxStatTries; try++ {
			entries, err = c.sendStat(batch.paths, flags).result()
		}

		if err != nil {
			return nil, err
		}

		all = append(all, entries...)
	}

	return all, nil
}

func batchSize(paths []string) int {
	size := 0
	for i, path := range paths {
		size += len(path)
		tooLong := i > 0 && size > maxBatchBytes
		if i == maxBatchPaths || tooLong {
			return i
		}
	}

	return len(paths)
}

type statBatch struct {
	paths  []string
	call   *Call
	answer []byte
}

func (c *Client) sendStat(paths []string, flags []Flag) *statBatch {
	var lines []byte
	for _, path := range paths {
		lines = append(lines, encodePath(path)+"\n"...)
	}

	batch := &statBatch{paths: paths}
	batch.call = c.Send(Request{Op: Stat, Size: int64(len(paths)), Flags: flags}, lines, batch)
	return batch
}

func (b *statBatch) Write(p []byte) (int, error) {
	if len(b.answer)+len(p) > maxStatAnswer {
		return 0, io.ErrShortBuffer
	}
	b.answer = append(b.answer, p...)
	return len(p), nil
}

func (b *statBatch) result() ([]Entry, error) {
	if _, err := b.call.Wait(); err != nil {
		return nil, err
	}
	return parseStat(string(b.answer), len(b.paths))
}

// parseStat reads what do_stat in stat.sh sends for count paths.
func parseStat(answer string, count int) ([]Entry, error) {
	records := strings.Split(answer, "\x00")
	if len(records) != count+1 {
		return nil, errStatAnswer
	}

	entries := make([]Entry, count)
	var existing, batched []*Entry
	for i, record := range records[:count] {
		entry := &entries[i]
		entry.Problem.Status = OK

		kind, detail, _ := strings.Cut(record, " ")
		switch kind {
		case "ok":
		case "link":
			entry.Link = detail
		case "unreadable":
			entry.Unreadable = true
		case "sum":
			entry.SHA256 = parseSum(detail)
		case "batch":
			batched = append(batched, entry)
		default:
			entry.Problem = Reply{Status: Status(kind), Detail: detail}
			continue
		}

		existing = append(existing, entry)
	}

	lines := strings.Split(records[count], "\n")
	if len(lines) != len(existing)+len(batched)+1 {
		return nil, errStatAnswer
	}

	for i, entry := range existing {
		if err := entry.parseLine(lines[i]); err != nil {
			return nil, err
		}
	}

	for i, entry := range batched {
		entry.SHA256 = parseSum(lines[len(existing)+i])
	}

	return entries, nil
}

// parseLine reads "MODE UID GID SIZE USER:GROUP", where the mode is in hex or as ls writes it.
func (e *Entry) parseLine(line string) error {
	fields := statLine.FindStringSubmatch(line)
	if fields == nil {
		return errStatAnswer
	}

	bits, err := strconv.ParseUint(fields[1], 16, 32)
	if err == nil {
		e.Mode = fromStatMode(uint32(bits))
	} else {
		e.Mode, err = ParseMode(fields[1])
	}

	// Past their range, these give the largest number.
	e.UID, _ = strconv.Atoi(fields[2])
	e.GID, _ = strconv.Atoi(fields[3])
	e.Size, _ = strconv.ParseInt(fields[4], 10, 64)
	e.User = nameOrNumber(fields[5], fields[2])
	e.Group = nameOrNumber(fields[6], fields[3])
	return err
}

func nameOrNumber(name, number string) string {
	if name == "UNKNOWN" {
		return number
	}
	return name
}

// parseSum returns nil unless text starts with a SHA-256 in hex.
func parseSum(text string) []byte {
	const digits = 64
	sum, err := hex.DecodeString(text[:min(len(text), digits)])
	if err != nil || len(sum) != digits/2 {
		return nil
	}
	return sum
}
