package stackd

// The decoder of ring records. The structures are the tables of docs/protocol.md.

import (
	"bytes"
	"errors"
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	recordVersion = 1
	maxRecordSize = 512 << 10

	recordStack  = 1
	recordEvent  = 2
	recordLoss   = 3
	recordThread = 4

	stackLabelsCut = 1 << 0
	frameInlined   = 1 << 0
	frameGuessed   = 1 << 1
	frameWordShift = 4
)

type wireHeader struct {
	size          uint32
	kind, version uint16
}

type wireStack struct {
	wireHeader
	id, canonicalID            ID
	end                        End
	flags                      uint16
	frameSize, labelSize       uint16
	frameCount, labelCount     uint32
	framesOffset, labelsOffset uint32
}

type wireFrame struct {
	ip, address, offset             uint64
	function, module, buildID, file uint32
	line                            uint32
	kind                            FrameKind
	flags                           uint16
}

type wireLabel struct {
	key, value uint32
}

type wireEvent struct {
	wireHeader
	stackID               ID
	pid, tid, cpu         uint32
	time, cgroupID, value uint64
	comm                  [16]byte
}

type wireLoss struct {
	wireHeader
	kind    LossKind
	cause   LossCause
	firstID ID
	count   uint64
}

// bytesOf returns the memory of a structure without pointers. Records are in the machine's own
// byte order, so they are copied as they are.
func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// A decoder reads one record. After an error it returns zero values, and keeps the first error.
type decoder struct {
	data   []byte
	text   string // a copy of data from textAt on, which the strings share
	textAt uint32
	err    error
}

func (d *decoder) fail(format string, arguments ...any) {
	if d.err == nil {
		d.err = fmt.Errorf(format, arguments...)
	}
}

// readArray reads count items that lie stride bytes apart. A newer peer's items may be longer.
func readArray[T any](d *decoder, offset, count uint32, stride uint16) []T {
	var item T
	if count == 0 || d.err != nil {
		return nil
	}
	end := uint64(offset) + uint64(count)*uint64(stride)
	if uintptr(stride) < unsafe.Sizeof(item) || end > uint64(len(d.data)) {
		d.fail("%d items of %d bytes at offset %d don't fit", count, stride, offset)
		return nil
	}
	items := make([]T, count)
	for i := range items {
		copy(bytesOf(&items[i]), d.data[int(offset)+i*int(stride):])
	}
	return items
}

func readHead[T any](d *decoder) (head T) {
	if memory := bytesOf(&head); copy(memory, d.data) < len(memory) {
		d.fail("%d bytes are too few for its type", len(d.data))
	}
	return head
}

// string shares one copy of the record's text, so that overlapping strings cost no more memory
// than the record has.
func (d *decoder) string(offset uint32) string {
	if offset == 0 || d.err != nil {
		return ""
	}
	length := -1
	if uint64(offset) < uint64(len(d.data)) {
		length = bytes.IndexByte(d.data[offset:], 0)
	}
	if length < 0 {
		d.fail("the string at offset %d has no end", offset)
		return ""
	}
	return d.text[offset-d.textAt:][:length]
}

// keepText copies the part of the record that the strings lie in.
func (d *decoder) keepText(frames []wireFrame, labels []wireLabel) {
	d.textAt = uint32(len(d.data))
	include := func(offsets ...uint32) {
		for _, offset := range offsets {
			if offset != 0 && offset < d.textAt {
				d.textAt = offset
			}
		}
	}
	for _, frame := range frames {
		include(frame.function, frame.module, frame.buildID, frame.file)
	}
	for _, label := range labels {
		include(label.key, label.value)
	}
	d.text = string(d.data[d.textAt:])
}

func (d *decoder) stack() *Stack {
	head := readHead[wireStack](d)
	frames := readArray[wireFrame](d, head.framesOffset, head.frameCount, head.frameSize)
	labels := readArray[wireLabel](d, head.labelsOffset, head.labelCount, head.labelSize)
	d.keepText(frames, labels)

	stack := &Stack{
		ID:          head.id,
		CanonicalID: head.canonicalID,
		End:         head.end,
		Frames:      make([]Frame, len(frames)),
		LabelsCut:   head.flags&stackLabelsCut != 0,
	}
	for i, frame := range frames {
		stack.Frames[i] = Frame{
			Function: d.string(frame.function),
			Module:   d.string(frame.module),
			BuildID:  d.string(frame.buildID),
			File:     d.string(frame.file),
			IP:       frame.ip,
			Address:  frame.address,
			Offset:   frame.offset,
			Line:     frame.line,
			Word:     frame.flags >> frameWordShift,
			Kind:     frame.kind,
			Inlined:  frame.flags&frameInlined != 0,
			Guessed:  frame.flags&frameGuessed != 0,
		}
	}
	for _, label := range labels {
		stack.Labels = append(stack.Labels, Label{d.string(label.key), d.string(label.value)})
	}
	return stack
}

func (d *decoder) event() Event {
	event := readHead[wireEvent](d)
	return Event{
		StackID:  event.stackID,
		PID:      event.pid,
		TID:      event.tid,
		CPU:      event.cpu,
		Time:     time.Duration(event.time),
		CgroupID: event.cgroupID,
		Value:    event.value,
		Comm:     unix.ByteSliceToString(event.comm[:]),
	}
}

func (d *decoder) loss() Loss {
	loss := readHead[wireLoss](d)
	return Loss{Kind: loss.kind, Cause: loss.cause, FirstID: loss.firstID, Count: loss.count}
}

// decodeRecord returns a *Stack, an Event, a Loss, or nil for a record that only a newer client
// knows. The result shares no memory with data.
func decodeRecord(data []byte) (record any, err error) {
	d := &decoder{data: data}
	header := readHead[wireHeader](d)
	if d.err != nil || header.size > maxRecordSize || int(header.size) > len(data) {
		return nil, errors.New("bad record: its size is wrong")
	}
	d.data = data[:header.size]
	switch {
	case header.version != recordVersion:
	case header.kind == recordStack:
		record = d.stack()
	case header.kind == recordEvent:
		record = d.event()
	case header.kind == recordLoss:
		record = d.loss()
	}
	if d.err != nil {
		return nil, fmt.Errorf("bad record of type %d: %w", header.kind, d.err)
	}
	return record, nil
}
