package docfiles

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"perch/localdev/client"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/knowledge"
)

// maxWait is far more than Perch takes over one file, and leaves room for others ahead of it.
const maxWait = 20 * time.Minute

// Send makes a document of a file, and waits until it is found by keyword. A
// refusal of the file is a *v1.Error, whenever Perch comes to it.
func Send(ctx context.Context, perch *client.Client, c knowledge.Content) (knowledge.Upload, error) {
	send := sendWhole
	if len(c.Data) > knowledge.PartBytes || len(c.Data) == 0 { // a whole file is a body, which cannot be empty
		send = sendInParts
	}
	upload, err := send(ctx, perch, c)
	if err == nil {
		upload, err = await(ctx, perch, upload)
	}
	if err == nil && upload.Status == knowledge.StatusRefused {
		err = &v1.Error{Status: http.StatusBadRequest, Message: upload.Error}
	}
	return upload, err
}

func bytesRequest(method, path string, data []byte) client.Request {
	return client.Request{Method: method, Path: path, Body: data, Header: http.Header{"Content-Type": {"application/octet-stream"}}, Repeatable: true}
}

func sendWhole(ctx context.Context, perch *client.Client, c knowledge.Content) (knowledge.Upload, error) {
	query := url.Values{"source_type": {c.Type}, "source_name": {c.Name}, "file_name": {c.FileName}, "origin": {c.Origin}, "project": {c.Project}}
	return client.Do[knowledge.Upload](ctx, perch, bytesRequest(http.MethodPost, "/embeddings/files?"+query.Encode(), c.Data))
}

func sendInParts(ctx context.Context, perch *client.Client, c knowledge.Content) (knowledge.Upload, error) {
	upload, err := client.Repeat[knowledge.Upload](ctx, perch, "/embeddings/uploads", rest.UploadOrder{File: c.File, Bytes: len(c.Data)})
	if err != nil {
		return upload, err
	}
	for n, part := range slices.Collect(slices.Chunk(c.Data, upload.PartBytes)) {
		if _, _, err := perch.Send(ctx, bytesRequest(http.MethodPut, fmt.Sprintf("%s/parts/%d", pathOf(upload), n), part)); err != nil {
			return upload, err
		}
	}
	return finish(ctx, perch, upload)
}

func pathOf(upload knowledge.Upload) string { return "/embeddings/uploads/" + upload.ID }

func finish(ctx context.Context, perch *client.Client, upload knowledge.Upload) (knowledge.Upload, error) {
	return client.Repeat[knowledge.Upload](ctx, perch, pathOf(upload)+"/finish", nil)
}

func await(ctx context.Context, perch *client.Client, upload knowledge.Upload) (_ knowledge.Upload, err error) {
	for began := time.Now(); err == nil && upload.Status == knowledge.StatusPending; {
		if time.Since(began) > maxWait {
			return upload, fmt.Errorf("it was sent, but has not been read after %v: `perch status` shows whether the extractor job runs", maxWait)
		}
		upload, err = client.Get[knowledge.Upload](ctx, perch, fmt.Sprintf("%s?wait_seconds=%g", pathOf(upload), knowledge.MaxWait.Seconds()))
		if err == nil && upload.Status == knowledge.StatusPending {
			upload, err = finish(ctx, perch, upload) // in case the job's wake-up was lost
		}
	}
	return upload, err
}
