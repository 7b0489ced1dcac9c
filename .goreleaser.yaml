version: 2
project_name: perch

builds:
  - main: ./localdev/cmd/perch
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X perch/shared/base/settings.Version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets:
      - linux_amd64
      - linux_arm64
      - linux_arm_7
      - darwin_amd64
      - darwin_arm64
      - windows_amd64

archives:
  - name_template: "perch_{{ .Version }}_{{ .Os }}_{{ .Arch }}{{ with .Arm }}v{{ . }}{{ end }}"
    formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    files:
      - README.md
      - CHANGELOG.md
      - LICENSE
      - {src: shared/trace/price/table.LICENSE, dst: licenses/genai-prices.txt}
      - {src: shared/knowledge/extract/pdf/font/tables/LICENSE, dst: licenses/adobe-font-tables.txt}
      - {src: infra/packaging/perch.service, strip_parent: true}
      - {src: infra/packaging/nginx.conf, strip_parent: true}

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: The Perch project
    description: Where a team sees and controls its AI agents
    license: MIT
    section: utils
    dependencies: [ca-certificates]
    contents:
      - {src: infra/packaging/perch.service, dst: /usr/lib/systemd/system/perch.service}
      - {src: infra/packaging/nginx.conf, dst: /usr/share/doc/perch/examples/nginx.conf}
      - {src: LICENSE, dst: /usr/share/doc/perch/copyright}
      - {src: shared/trace/price/table.LICENSE, dst: /usr/share/doc/perch/licenses/genai-prices.txt}
      - {src: shared/knowledge/extract/pdf/font/tables/LICENSE, dst: /usr/share/doc/perch/licenses/adobe-font-tables.txt}

# "make dist" builds a snapshot, which needs no hosted repository. That of a tagged commit has the tag's version.
snapshot:
  version_template: "{{ .Version }}{{ if ne .Summary .Tag }}-dev.{{ .ShortCommit }}{{ end }}"

checksum:
  name_template: checksums.txt

changelog:
  disable: true

release:
  extra_files:
    - glob: infra/packaging/install.sh
