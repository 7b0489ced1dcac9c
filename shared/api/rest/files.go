package rest

import (
	"context"
	"mime"
	"net/http"
	"time"

	"perch/shared/access"
	"perch/shared/knowledge"
)

func (k knowledgeRoutes) fileRoutes() []Route {
	return []Route{
		route(Spec{
			Pattern: "POST /embeddings/files", Need: access.Report, AlsoStatus: http.StatusAccepted,
			Summary: "Add or replace a document from a file of up to 4 MiB; 202 if it is still to be read",
		}, k.addFile),
		route(Spec{Pattern: "GET /embeddings/files/{name}", Need: access.Read, Summary: "Download a document's original, or a part of it"}, k.download),
		route(Spec{Pattern: "POST /embeddings/uploads", Need: access.Report, Status: http.StatusCreated, Summary: "Begin to send a file in parts"}, k.begin),
		route(Spec{Pattern: "PUT /embeddings/uploads/{id}/parts/{n}", Need: access.Report, Summary: "Send a part of a file"}, k.putPart),
		route(Spec{
			Pattern: "POST /embeddings/uploads/{id}/finish", Need: access.Report, AlsoStatus: http.StatusAccepted,
			Summary: "Make a document of the parts; 202 if the file is still to be read",
		}, k.finish),
		route(Spec{Pattern: "GET /embeddings/uploads/{id}", Need: access.Report, Summary: "See, or wait for, what has become of a file"}, k.upload),
	}
}

type uploadReply struct {
	Status int
	Body   knowledge.Upload
}

// accepted answers 202 for an upload that is not over.
func accepted(u knowledge.Upload, err error) (*uploadReply, error) {
	if u.Final() {
		return &uploadReply{Status: http.StatusOK, Body: u}, err
	}
	return &uploadReply{Status: http.StatusAccepted, Body: u}, err
}

func (k knowledgeRoutes) addFile(ctx context.Context, c access.Principal, in *struct {
	Name     string `query:"source_name" required:"true"`
	Type     string `query:"source_type" default:"doc"`
	FileName string `query:"file_name" doc:"As for an upload"`
	Origin   string `query:"origin" doc:"As for an upload"`
	Project  string `query:"project" doc:"As for an upload"`
	IfExists string `query:"if_exists" doc:"As for an upload"`
	RawBody  []byte `contentType:"application/octet-stream"`
}) (*uploadReply, error) {
	file := knowledge.File{
		Ref: knowledge.Ref{Type: in.Type, Name: in.Name}, FileName: in.FileName,
		Origin: in.Origin, Project: in.Project, IfExists: knowledge.IfExists(in.IfExists),
	}
	return accepted(k.documents.AddFile(ctx, c, knowledge.Content{File: file, Data: in.RawBody}))
}

// UploadOrder begins an upload.
type UploadOrder struct {
	knowledge.File
	Bytes int `json:"bytes" doc:"The size of the whole file"`
}

func (k knowledgeRoutes) begin(ctx context.Context, c access.Principal, in *request[UploadOrder]) (*reply[knowledge.Upload], error) {
	return answer(k.documents.Begin(ctx, c, in.Body.File, in.Body.Bytes))
}

func (k knowledgeRoutes) putPart(ctx context.Context, c access.Principal, in *struct {
	ByID
	N       int    `path:"n" minimum:"0"`
	RawBody []byte `contentType:"application/octet-stream"`
}) (*nothing, error) {
	return nil, k.documents.PutPart(ctx, c, in.ID, in.N, in.RawBody)
}

func (k knowledgeRoutes) finish(ctx context.Context, c access.Principal, in *struct {
	ByID
	IfExists string `query:"if_exists" doc:"The answer for an upload whose status is exists: replace or keep_both"`
}) (*uploadReply, error) {
	return accepted(k.documents.Finish(ctx, c, in.ID, knowledge.IfExists(in.IfExists)))
}

func (k knowledgeRoutes) upload(ctx context.Context, c access.Principal, in *struct {
	ByID
	Wait int `query:"wait_seconds" minimum:"0" maximum:"20" doc:"How long to wait while it is pending"`
}) (*reply[knowledge.Upload], error) {
	return answer(k.documents.Await(ctx, c, in.ID, time.Duration(in.Wait)*time.Second))
}

// original is a user's bytes, which its headers keep any browser from showing as a page.
type original struct {
	ContentType string `header:"Content-Type"`
	Disposition string `header:"Content-Disposition"`
	NoSniff     string `header:"X-Content-Type-Options"`
	Policy      string `header:"Content-Security-Policy"`
	Parts       int    `header:"Perch-Parts" doc:"How many parts the file has"`
	SHA256      string `header:"Perch-SHA256" doc:"That of the whole file"`
	Body        []byte `contentType:"application/octet-stream"`
}

func (k knowledgeRoutes) download(ctx context.Context, c access.Principal, in *struct {
	OfDocument
	Part   int    `query:"part" default:"-1" doc:"From 0. It is needed for a file of more than 4 MiB"`
	SHA256 string `query:"sha256" doc:"Refuse if the file has been replaced by one with another SHA-256"`
}) (*original, error) {
	file, err := k.documents.Download(ctx, c.Workspace, knowledge.Ref(in.OfDocument), in.Part, in.SHA256)
	return &original{
		ContentType: "application/octet-stream", Disposition: mime.FormatMediaType("attachment", map[string]string{"filename": file.FileName}),
		NoSniff: "nosniff", Policy: "sandbox", Parts: file.Parts, SHA256: file.SHA256, Body: file.Data,
	}, err
}
