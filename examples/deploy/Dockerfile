# From the root of the repository: docker build -f examples/deploy/Dockerfile -t gaggle .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /gaggle ./cmd/gaggle && mkdir /empty

FROM scratch
COPY --from=build /gaggle /gaggle
# Without these, s3://, gs:// and hf:// could trust no server.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build --chown=65532:65532 /empty /cache
COPY --from=build --chown=65532:65532 /empty /tmp
ENV GAGGLE_CACHE=/cache
USER 65532:65532
EXPOSE 8000
ENTRYPOINT ["/gaggle"]
CMD ["serve", "--model-dir", "/models", "--addr", ":8000", "--json"]
