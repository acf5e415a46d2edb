package lfs

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx"
)

const (
	mediaType = "application/vnd.git-lfs+json"
	// batchSize is git-lfs's own, and GitHub's limit.
	batchSize    = 100
	maxReply     = 8 << 20
	maxTransfers = 4
)

// An Object is a file whose content is in Git LFS.
type Object struct {
	Pointer
	Path string // for errors
	// Content is what was downloaded.
	Content []byte
	// Open gives the content to upload, and the function that releases it. It is called only
	// if the server lacks the object. If it is nil, the content is not at hand.
	Open func() (content io.ReaderAt, release func(), err error)
}

// A batchObject is the server's answer for one object.
type batchObject struct {
	Pointer
	Actions map[string]wire.Link `json:"actions"`
	Error   *struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
}

type client struct {
	server    *wire.Server
	operation string
	// ref is what the objects are for. A server may grant access to one branch alone.
	ref string
}

// Download sets the Content of each object, and checks it against the pointer.
func Download(ctx context.Context, server *wire.Server, objects []*Object) error {
	c := client{server: server, operation: "download"}

	return c.transferAll(ctx, objects, c.download)
}

// Upload makes sure that the server has each object. ref may be empty.
func Upload(ctx context.Context, server *wire.Server, ref string, objects []*Object) error {
	c := client{server: server, operation: "upload", ref: ref}

	return c.transferAll(ctx, objects, c.upload)
}

func objectError(o *Object, err error) error {
	return fmt.Errorf("%q is kept in Git LFS: %w", o.Path, err)
}

func (c client) transferAll(ctx context.Context, objects []*Object, transfer func(context.Context, *Object, batchObject) error) error {
	for batch := range slices.Chunk(objects, batchSize) {
		answers, err := c.requestBatch(ctx, batch)
		if err != nil {
			return objectError(batch[0], err)
		}

		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(maxTransfers)
		for _, o := range batch {
			group.Go(func() error {
				answer, err := answerFor(o, answers)
				if err == nil {
					err = transfer(ctx, o, answer)
				}
				if err != nil {
					return objectError(o, withoutRepositoryKind(err))
				}

				return nil
			})
		}

		if err := group.Wait(); err != nil {
			return err
		}
	}

	return nil
}

// withoutRepositoryKind keeps a 404 for one object from passing for a missing repository.
func withoutRepositoryKind(err error) error {
	serverErr, ok := errors.AsType[*wire.ServerMessageError](err)
	if ok && errors.Is(err, fault.ErrRepositoryNotFound) {
		return serverErr
	}

	return err
}

func answerFor(o *Object, answers []batchObject) (batchObject, error) {
	i := slices.IndexFunc(answers, func(answer batchObject) bool { return answer.OID == o.OID })
	if i < 0 {
		return batchObject{}, errors.New("the server's reply leaves it out")
	}

	if failure := answers[i].Error; failure != nil {
		return batchObject{}, &wire.ServerMessageError{StatusCode: failure.Code, Message: text.Printable(failure.Message)}
	}

	return answers[i], nil
}

// requestBatch asks for the endpoint each time, since the token that comes with it may expire.
func (c client) requestBatch(ctx context.Context, objects []*Object) ([]batchObject, error) {
	if err := c.server.PrepareHTTP(); err != nil {
		return nil, err
	}

	endpoint, err := c.server.LFSEndpoint(ctx, c.operation)
	if err != nil {
		return nil, explainNoLFS(err)
	}

	endpoint.Href = strings.TrimRight(endpoint.Href, "/") + "/objects/batch"

	type reference struct {
		Name string `json:"name"`
	}
	request := struct {
		Operation string    `json:"operation"`
		Transfers []string  `json:"transfers"`
		Ref       reference `json:"ref,omitzero"`
		Objects   []Pointer `json:"objects"`
	}{Operation: c.operation, Transfers: []string{"basic"}, Ref: reference{c.ref}}
	for _, o := range objects {
		request.Objects = append(request.Objects, o.Pointer)
	}

	encoded, _ := json.Marshal(request) // it holds only strings and numbers

	body, err := c.post(ctx, endpoint, encoded)
	if c.server.AnswerChallenge(err) {
		body, err = c.post(ctx, endpoint, encoded)
	}
	if err != nil {
		return nil, explainNoLFS(err)
	}
	defer body.Close()

	var reply struct {
		Objects []batchObject `json:"objects"`
	}
	if err := json.NewDecoder(io.LimitReader(body, maxReply)).Decode(&reply); err != nil {
		return nil, fmt.Errorf("the server's reply is not that of the batch API: %w", err)
	}

	return reply.Objects, nil
}

// explainNoLFS marks the refusals of a server that has the repository, but no Git LFS.
func explainNoLFS(err error) error {
	serverErr, ok := errors.AsType[*wire.ServerMessageError](err)
	if !ok || errors.Is(err, sshx.ErrAuth) {
		return err
	}

	switch serverErr.StatusCode {
	case 0, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		return errs.Newf(errors.ErrUnsupported, "the server does not offer it: %w", serverErr)
	}

	return err
}

func (c client) post(ctx context.Context, link wire.Link, body []byte) (io.ReadCloser, error) {
	return c.server.Do(ctx, wire.HTTPRequest{
		Link:        link,
		Method:      http.MethodPost,
		ContentType: mediaType,
		Accept:      mediaType,
		Body:        io.NewSectionReader(bytes.NewReader(body), 0, int64(len(body))),
	})
}

var errWrongContent = errors.New("the content does not match its pointer")

func (c client) download(ctx context.Context, o *Object, answer batchObject) error {
	link, ok := answer.Actions["download"]
	if !ok {
		return errors.New("the server gives no address for it")
	}

	body, err := c.server.Do(ctx, wire.HTTPRequest{Link: link, Method: http.MethodGet})
	if err != nil {
		return err
	}
	defer body.Close()

	content, err := io.ReadAll(io.LimitReader(body, o.Size+1))
	if err != nil {
		return err
	}
	if NewPointer(content) != o.Pointer {
		return errWrongContent
	}

	o.Content = content

	return nil
}

// ErrNoContent means that neither side has an object's content.
var ErrNoContent = errors.New("the server lacks its content, and only the pointer is at hand")

func (c client) upload(ctx context.Context, o *Object, answer batchObject) error {
	link, isMissing := answer.Actions["upload"]
	if !isMissing {
		return nil
	}
	if o.Open == nil {
		return ErrNoContent
	}

	content, release, err := o.Open()
	if err != nil {
		return err
	}
	defer release()

	// A plain object store would take a damaged file.
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(content, 0, o.Size)); err != nil {
		return err
	}
	if hex.EncodeToString(hash.Sum(nil)) != o.OID {
		return errWrongContent
	}

	body, err := c.server.Do(ctx, wire.HTTPRequest{
		Link:        link,
		Method:      http.MethodPut,
		ContentType: "application/octet-stream",
		Body:        io.NewSectionReader(content, 0, o.Size),
	})
	if err != nil {
		return err
	}

	body.Close()

	return c.verify(ctx, o, answer)
}

// verify tells a server that asks for it that an upload is complete.
func (c client) verify(ctx context.Context, o *Object, answer batchObject) error {
	link, asked := answer.Actions["verify"]
	if !asked {
		return nil
	}

	encoded, _ := json.Marshal(o.Pointer) // it holds only a string and a number
	body, err := c.post(ctx, link, encoded)
	if err != nil {
		return err
	}

	return body.Close()
}
