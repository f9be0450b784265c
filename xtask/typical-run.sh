# What most agents do. `cargo xtask dist` traces this, to choose the order of the binary's functions.
export SOLOIST_STATE_DIR="$PWD/state"
cat > soloist.yaml <<'EOF'
workloads:
  - type: process
    name: service
    config: {command: "echo started; exec sleep 100", env: {KEY: value}}
  - type: cronjob
    name: job
    config: {schedule: "* * * * * *", command: date}
EOF
./soloist validate soloist.yaml
SOLOIST_ID=a ./soloist agent -f soloist.yaml 2> a.log &
leader=$!
until grep -qs started a.log; do sleep 0.2; done
SOLOIST_ID=b ./soloist agent -f soloist.yaml 2> b.log &
standby=$!

# An agent does some things only after a few seconds.
sleep 8
./soloist restart service
./soloist status
kill $leader
until grep -qs started b.log; do sleep 0.2; done
kill $standby
wait
