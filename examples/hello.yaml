# yaml-language-server: $schema=../docs/manifest.schema.json
workloads:
  - type: process
    name: clock
    config:
      command: while sleep 1; do date +%T; done

  - type: process
    name: greeter
    config:
      command: |
        echo "$GREETING from $SOLOIST_LEADER_ID, with token $SOLOIST_FENCING_TOKEN"
        exec sleep 86400
      env: {GREETING: Hello}
      dependsOn: [clock]
