apiVersion: v2
name: soloist
description: Keeps exactly one copy of a workload running, and restarts none when an agent fails over
type: application
version: 0.1.0
appVersion: 0.1.0
# For ValidatingAdmissionPolicy, which confines the standbys' account.
kubeVersion: ">=1.30.0-0"
