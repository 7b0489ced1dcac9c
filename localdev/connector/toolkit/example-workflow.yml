description: List the open markers in the README.
inputs:
  marker: {type: string, default: TODO}
steps:
  - id: found
    tool: search_files
    with: {pattern: "{{ inputs.marker }}", glob: "*.go"}
  - if: steps.found.matches
    tool: replace_section
    with:
      path: README.md
      heading: Open work
      content: |
        {% for m in steps.found.matches %}- {{ m.path }}:{{ m.line }}
        {% endfor %}
    catch:
      - fail: "README.md was not updated: {{ error }}"
  - tool: post_status
    with:
      agent_id: "{{ run.agent_id }}"
      state: running
      message: "Listed {{ steps.found.matches | length }} markers"
output: "{{ steps.found.matches | length }}"
