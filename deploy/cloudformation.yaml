AWSTemplateFormatVersion: "2010-09-09"
Description: The IAM role, alarms and dashboard of spaces-canary.

Parameters:
  Cluster:
    Type: String
    Description: The chart's config.cluster, which is the Cluster dimension of the metrics.
    AllowedPattern: "[A-Za-z0-9][A-Za-z0-9._:/-]{0,254}"
    ConstraintDescription: "must be letters, digits and . _ : / -"
  Namespace:
    Type: String
    Description: The namespace that the chart is installed in.
    Default: spaces-canary
    AllowedPattern: "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
  EksClusterName:
    Type: String
    Description: For Pod Identity, the EKS cluster's name. With neither this nor OidcProvider, no role is made.
    Default: ""
    AllowedPattern: "([A-Za-z0-9][A-Za-z0-9_-]{0,99})?"
  OidcProvider:
    Type: String
    Description: For IRSA, the cluster's OIDC issuer without https://.
    Default: ""
    AllowedPattern: "([a-z0-9.-]+/id/[A-Za-z0-9]+)?"
    ConstraintDescription: must look like oidc.eks.us-west-2.amazonaws.com/id/0123ABCD
  Probe:
    Type: String
    Description: The name of your main probe.
    Default: coexist
    AllowedPattern: "[A-Za-z0-9][A-Za-z0-9._-]{0,254}"
  ProbePeriod:
    Type: Number
    Description: Seconds between that probe's slots.
    Default: 600
    AllowedValues: [60, 120, 180, 300, 600, 900, 1200, 1800, 3600, 7200, 10800, 14400, 21600, 28800, 43200, 86400]
  ClusterAlarms:
    Type: String
    Description: Whether the stack covers the whole cluster. If false, it has only the outage alarms of Probe.
    Default: "true"
    AllowedValues: ["true", "false"]
  TopicArn:
    Type: String
    Description: The SNS topic that alarms go to. If empty, one is made.
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:sns:[a-z0-9-]+:[0-9]{12}:[A-Za-z0-9_-]+)?"
  Email:
    Type: String
    Description: An address to subscribe to the topic, if any.
    Default: ""
    AllowedPattern: '([^@\s]+@[^@\s]+)?'

Rules:
  OneWayToTheRole:
    Assertions:
      - AssertDescription: Give EksClusterName for Pod Identity or OidcProvider for IRSA, not both.
        Assert:
          Fn::Or:
            - Fn::Equals: [{Ref: EksClusterName}, ""]
            - Fn::Equals: [{Ref: OidcProvider}, ""]

Conditions:
  UsesPodIdentity:
    Fn::Not: [{"Fn::Equals": [{Ref: EksClusterName}, ""]}]
  UsesIrsa:
    Fn::Not: [{"Fn::Equals": [{Ref: OidcProvider}, ""]}]
  MakesRole:
    Fn::Or: [{Condition: UsesPodIdentity}, {Condition: UsesIrsa}]
  MakesTopic:
    Fn::Equals: [{Ref: TopicArn}, ""]
  MakesClusterAlarms:
    Fn::Equals: [{Ref: ClusterAlarms}, "true"]
  ProbeIsRare:
    Fn::Or:
      - Fn::Equals: [{Ref: ProbePeriod}, "7200"]
      - Fn::Equals: [{Ref: ProbePeriod}, "10800"]
      - Fn::Equals: [{Ref: ProbePeriod}, "14400"]
      - Fn::Equals: [{Ref: ProbePeriod}, "21600"]
      - Fn::Equals: [{Ref: ProbePeriod}, "28800"]
      - Fn::Equals: [{Ref: ProbePeriod}, "43200"]
      - Fn::Equals: [{Ref: ProbePeriod}, "86400"]
  ReadsOneProbe:
    Fn::Or: [{"Fn::Not": [{Condition: MakesClusterAlarms}]}, {Condition: ProbeIsRare}]
  HasEmail:
    Fn::Not: [{"Fn::Equals": [{Ref: Email}, ""]}]

Resources:
  Role:
    Type: AWS::IAM::Role
    Condition: MakesRole
    Properties:
      Description: {"Fn::Sub": "Lets spaces-canary in ${Cluster} publish its metrics."}
      AssumeRolePolicyDocument:
        Fn::If:
          - UsesIrsa
          # Text, because the condition's keys hold a parameter.
          - Fn::Sub: |
              {
                "Version": "2012-10-17",
                "Statement": [{
                  "Effect": "Allow",
                  "Principal": {"Federated": "arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/${OidcProvider}"},
                  "Action": "sts:AssumeRoleWithWebIdentity",
                  "Condition": {"StringEquals": {
                    "${OidcProvider}:aud": "sts.amazonaws.com",
                    "${OidcProvider}:sub": "system:serviceaccount:${Namespace}:spaces-canary"
                  }}
                }]
              }
          - Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Principal: {Service: pods.eks.amazonaws.com}
                Action: ["sts:AssumeRole", "sts:TagSession"]
                Condition:
                  StringEquals:
                    aws:RequestTag/eks-cluster-name: {Ref: EksClusterName}
                    aws:RequestTag/kubernetes-namespace: {Ref: Namespace}
                    aws:RequestTag/kubernetes-service-account: spaces-canary
      Policies:
        - PolicyName: publish
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: cloudwatch:PutMetricData
                Resource: "*" # metrics have no ARN; the condition is the limit
                Condition:
                  StringEquals:
                    cloudwatch:namespace: HyperPod/Spaces

  PodIdentity:
    Type: AWS::EKS::PodIdentityAssociation
    Condition: UsesPodIdentity
    Properties:
      ClusterName: {Ref: EksClusterName}
      Namespace: {Ref: Namespace}
      ServiceAccount: spaces-canary
      RoleArn: {"Fn::GetAtt": [Role, Arn]}

  Topic:
    Type: AWS::SNS::Topic
    Condition: MakesTopic

  Subscription:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties:
      TopicArn: {"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}
      Protocol: email
      Endpoint: {Ref: Email}

  # Each alarm leaves out what another one pages for, so an outage pages once and none silences another.
  #
  # Of seven, since probes that each wait 20 minutes for a node are counted in under half the slots.
  SlowStarts:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: {"Fn::Sub": "${AWS::StackName}-slow-starts"}
      AlarmDescription:
        Fn::Sub: >-
          Spaces in ${Cluster} start slowly or not at all: a probe was bad in three of the last seven slots.
          For the probe, the phase, the cause and the fix, run `spaces-canary explain --last --state-namespace ${Namespace}`.
      Namespace: HyperPod/Spaces
      MetricName: ProbeGood
      Dimensions:
        - {Name: Cluster, Value: {Ref: Cluster}}
        - Fn::If: [ReadsOneProbe, {Name: Probe, Value: {Ref: Probe}}, {Name: Pace, Value: frequent}]
      Statistic: Minimum
      Period: {Ref: ProbePeriod}
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      DatapointsToAlarm: 3
      EvaluationPeriods: 7
      TreatMissingData: notBreaching
      AlarmActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]
      OKActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]

  # Five of six is more slots than probes that wait for a node take up, and allows for a late ProbeDue.
  NotCounting:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: {"Fn::Sub": "${AWS::StackName}-not-counting"}
      AlarmDescription:
        Fn::Sub: >-
          The canary in ${Cluster} runs, but its probes were skipped, inconclusive, stuck or never started in five
          of the last six slots. Run `spaces-canary explain --last --state-namespace ${Namespace}`,
          then `kubectl -n ${Namespace} get jobs,pods`.
      Metrics:
        - Id: breach
          Label: Slots with no counted probe
          Expression: IF((FILL(due, 0) > 0) AND ((FILL(counted, 0) + FILL(paused, 0) + FILL(evicted, 0)) == 0), 1, 0)
          ReturnData: true
        - Id: due
          ReturnData: false
          MetricStat:
            Stat: SampleCount
            Period: {Ref: ProbePeriod}
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: ProbeDue
              Dimensions:
                - {Name: Cluster, Value: {Ref: Cluster}}
                - Fn::If: [ReadsOneProbe, {Name: Probe, Value: {Ref: Probe}}, {Name: Pace, Value: frequent}]
        - Id: counted
          ReturnData: false
          MetricStat:
            Stat: SampleCount
            Period: {Ref: ProbePeriod}
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: ProbeGood
              Dimensions:
                - {Name: Cluster, Value: {Ref: Cluster}}
                - Fn::If: [ReadsOneProbe, {Name: Probe, Value: {Ref: Probe}}, {Name: Pace, Value: frequent}]
        - Id: paused
          ReturnData: false
          MetricStat:
            Stat: SampleCount
            Period: {Ref: ProbePeriod}
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: ProbeCause
              Dimensions:
                - {Name: Cluster, Value: {Ref: Cluster}}
                - Fn::If: [ReadsOneProbe, {Name: Probe, Value: {Ref: Probe}}, {Name: Pace, Value: frequent}]
                - {Name: Cause, Value: pool-paused}
        - Id: evicted
          ReturnData: false
          MetricStat:
            Stat: SampleCount
            Period: {Ref: ProbePeriod}
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: ProbeCause
              Dimensions:
                - {Name: Cluster, Value: {Ref: Cluster}}
                - Fn::If: [ReadsOneProbe, {Name: Probe, Value: {Ref: Probe}}, {Name: Pace, Value: frequent}]
                - {Name: Cause, Value: recent-eviction}
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      DatapointsToAlarm: 5
      EvaluationPeriods: 6
      TreatMissingData: notBreaching
      AlarmActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]
      OKActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]

  UnknownProbe:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: {"Fn::Sub": "${AWS::StackName}-unknown-probe"}
      AlarmDescription:
        Fn::Sub: >-
          The canary in ${Cluster} runs, but has no scheduled probe named ${Probe}.
          Set the stack's parameter Probe to a name under the chart's `probes`.
      Metrics:
        - Id: breach
          Label: Heartbeats that do not name the probe
          Expression: IF((FILL(beats, 0) > 0) AND (FILL(scheduled, 0) == 0), 1, 0)
          ReturnData: true
        - Id: beats
          ReturnData: false
          MetricStat:
            Stat: SampleCount
            Period: 300
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: HeartbeatRun
              Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}]
        - Id: scheduled
          ReturnData: false
          MetricStat:
            Stat: SampleCount
            Period: 300
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: ProbeScheduled
              Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}, {Name: Probe, Value: {Ref: Probe}}]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      DatapointsToAlarm: 3
      EvaluationPeriods: 5
      TreatMissingData: notBreaching
      AlarmActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]
      OKActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]

  # Not CanaryHeartbeat, which probes send too.
  NoHeartbeat:
    Type: AWS::CloudWatch::Alarm
    Condition: MakesClusterAlarms
    Properties:
      AlarmName: {"Fn::Sub": "${AWS::StackName}-no-heartbeat"}
      AlarmDescription:
        Fn::Sub: >-
          The heartbeat of the canary in ${Cluster} has been silent for 15 minutes: it is not running, or cannot publish.
          Run `kubectl -n ${Namespace} get jobs,pods`, then `kubectl -n ${Namespace} logs -l app.kubernetes.io/name=spaces-canary`.
      Namespace: HyperPod/Spaces
      MetricName: HeartbeatRun
      Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}]
      Statistic: SampleCount
      Period: 300
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      DatapointsToAlarm: 3
      EvaluationPeriods: 3
      TreatMissingData: breaching
      AlarmActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]
      OKActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]

  # Counts hours, where a ratio over days would page again for an outage that has ended. An hour with three
  # bad probes, or with two and no good one, is SlowStarts'. The 7% keeps more probes from meaning more pages.
  BudgetBurn:
    Type: AWS::CloudWatch::Alarm
    Condition: MakesClusterAlarms
    Properties:
      AlarmName: {"Fn::Sub": "${AWS::StackName}-budget-burn"}
      AlarmDescription:
        Fn::Sub: >-
          Spaces in ${Cluster} start slowly too often for a 99% objective: probes were bad in 10 of the last 72 hours.
          Run `spaces-canary report --cloudwatch --cluster ${Cluster}` for the probe and its causes.
      Metrics:
        - Id: breach
          Label: Hours with some bad probes
          Expression: IF((bad > 0.07 * counted) AND (bad < 3) AND ((bad < 2) OR (good > 0)), 1, 0)
          ReturnData: true
        - Id: bad
          Expression: counted - good
          ReturnData: false
        - Id: counted
          ReturnData: false
          MetricStat:
            Stat: SampleCount
            Period: 3600
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: ProbeGood
              Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}, {Name: Pace, Value: frequent}]
        - Id: good
          ReturnData: false
          MetricStat:
            Stat: Sum
            Period: 3600
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: ProbeGood
              Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}, {Name: Pace, Value: frequent}]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      DatapointsToAlarm: 10
      EvaluationPeriods: 72
      TreatMissingData: notBreaching
      AlarmActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]
      OKActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]

  # An hour with no good probe is SlowStarts' or NotCounting's.
  LowCoverage:
    Type: AWS::CloudWatch::Alarm
    Condition: MakesClusterAlarms
    Properties:
      AlarmName: {"Fn::Sub": "${AWS::StackName}-low-coverage"}
      AlarmDescription:
        Fn::Sub: >-
          The canary in ${Cluster} measures too little to vouch for the objective: slots went uncounted in 20 of the
          last 48 hours. Run `spaces-canary report --cloudwatch --cluster ${Cluster}` for the probe and its gaps.
      Metrics:
        - Id: breach
          Label: Hours with uncounted slots
          Expression: IF((good > 0) AND ((counted + FILL(paused, 0)) < 0.95 * FILL(due, 0)), 1, 0)
          ReturnData: true
        - Id: due
          ReturnData: false
          MetricStat:
            Stat: SampleCount
            Period: 3600
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: ProbeDue
              Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}, {Name: Pace, Value: frequent}]
        - Id: counted
          ReturnData: false
          MetricStat:
            Stat: SampleCount
            Period: 3600
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: ProbeGood
              Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}, {Name: Pace, Value: frequent}]
        - Id: good
          ReturnData: false
          MetricStat:
            Stat: Sum
            Period: 3600
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: ProbeGood
              Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}, {Name: Pace, Value: frequent}]
        - Id: paused
          ReturnData: false
          MetricStat:
            Stat: SampleCount
            Period: 3600
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: ProbeCause
              Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}, {Name: Pace, Value: frequent}, {Name: Cause, Value: pool-paused}]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      DatapointsToAlarm: 20
      EvaluationPeriods: 48
      TreatMissingData: notBreaching
      AlarmActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]
      OKActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]

  # Among the frequent probes' samples, those of a daily one would be lost.
  RareProbes:
    Type: AWS::CloudWatch::Alarm
    Condition: MakesClusterAlarms
    Properties:
      AlarmName: {"Fn::Sub": "${AWS::StackName}-rare-probes"}
      AlarmDescription:
        Fn::Sub: >-
          A probe in ${Cluster} that runs less than hourly was bad or not counted on three of the last five days.
          Run `spaces-canary explain --last --state-namespace ${Namespace}`.
      Metrics:
        - Id: breach
          Label: Days with a slot that was not good
          Expression: IF(FILL(due, 0) > (FILL(good, 0) + FILL(paused, 0)), 1, 0)
          ReturnData: true
        - Id: due
          ReturnData: false
          MetricStat:
            Stat: SampleCount
            Period: 86400
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: ProbeDue
              Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}, {Name: Pace, Value: rare}]
        - Id: good
          ReturnData: false
          MetricStat:
            Stat: Sum
            Period: 86400
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: ProbeGood
              Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}, {Name: Pace, Value: rare}]
        - Id: paused
          ReturnData: false
          MetricStat:
            Stat: SampleCount
            Period: 86400
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: ProbeCause
              Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}, {Name: Pace, Value: rare}, {Name: Cause, Value: pool-paused}]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      DatapointsToAlarm: 3
      EvaluationPeriods: 5
      TreatMissingData: notBreaching
      AlarmActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]
      OKActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]

  # By pace, only good probes give WarmNodes: a paused pool gives none, and nor does an outage.
  EmptyPool:
    Type: AWS::CloudWatch::Alarm
    Condition: MakesClusterAlarms
    Properties:
      AlarmName: {"Fn::Sub": "${AWS::StackName}-empty-pool"}
      AlarmDescription:
        Fn::Sub: >-
          The warm pool in ${Cluster} had no warm node in five of the last seven slots. Spaces still start in time,
          on room that happens to be spare. Run `spaces-canary doctor`.
      Namespace: HyperPod/Spaces
      MetricName: WarmNodes
      Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}, {Name: Pace, Value: frequent}]
      Statistic: Minimum
      Period: {Ref: ProbePeriod}
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      DatapointsToAlarm: 5
      EvaluationPeriods: 7
      TreatMissingData: notBreaching
      AlarmActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]
      OKActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]

  # An alarm cannot list the teams, so the canary says when any of them is over budget.
  SlowUsers:
    Type: AWS::CloudWatch::Alarm
    Condition: MakesClusterAlarms
    Properties:
      AlarmName: {"Fn::Sub": "${AWS::StackName}-slow-users"}
      AlarmDescription:
        Fn::Sub: >-
          A team's own Spaces in ${Cluster} start late at over twice the rate that its objective allows.
          Run `spaces-canary report --cloudwatch --cluster ${Cluster} --since 7d` for the team, and whether it is resumes.
      Namespace: HyperPod/Spaces
      MetricName: TeamOverBudget
      Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}]
      Statistic: Sum
      Period: 86400
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      DatapointsToAlarm: 1
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      AlarmActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]
      OKActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]

  # The heartbeat says what the plans want, so a job that never applies them is missed too.
  PoolBelowPlan:
    Type: AWS::CloudWatch::Alarm
    Condition: MakesClusterAlarms
    Properties:
      AlarmName: {"Fn::Sub": "${AWS::StackName}-pool-below-plan"}
      AlarmDescription:
        Fn::Sub: >-
          A warm pool in ${Cluster} is below its planned size and gets no nodes, or its plan is bad or not being applied.
          Run `spaces-canary pool show --plan FILE` and `spaces-canary doctor`, then `kubectl -n ${Namespace} get jobs,pods`.
      Metrics:
        - Id: breach
          Label: Times with a stuck or unread pool
          Expression: IF((FILL(stuck, 0) > 0) OR ((FILL(wanted, 0) > 0) AND (FILL(readings, 0) == 0)), 1, 0)
          ReturnData: true
        - Id: stuck
          ReturnData: false
          MetricStat:
            Stat: Maximum
            Period: 300
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: PoolStuck
              Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}]
        - Id: readings
          ReturnData: false
          MetricStat:
            Stat: SampleCount
            Period: 300
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: PoolStuck
              Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}]
        - Id: wanted
          ReturnData: false
          MetricStat:
            Stat: Maximum
            Period: 300
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: PoolWanted
              Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      DatapointsToAlarm: 4
      EvaluationPeriods: 5
      TreatMissingData: notBreaching
      AlarmActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]
      OKActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]

  EvictedUser:
    Type: AWS::CloudWatch::Alarm
    Condition: MakesClusterAlarms
    Properties:
      AlarmName: {"Fn::Sub": "${AWS::StackName}-evicted-user"}
      AlarmDescription:
        Fn::Sub: >-
          A probe in ${Cluster} evicted a user's work. Scheduled probes in that queue are paused.
          For whose it was and the fix, run `spaces-canary explain --last --state-namespace ${Namespace}`.
      Metrics:
        - Id: breach
          Label: Probes that evicted a user
          Expression: FILL(frequent, 0) + FILL(rare, 0)
          ReturnData: true
        - Id: frequent
          ReturnData: false
          MetricStat:
            Stat: Sum
            Period: 3600
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: ProbeCause
              Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}, {Name: Pace, Value: frequent}, {Name: Cause, Value: evicted-user}]
        - Id: rare
          ReturnData: false
          MetricStat:
            Stat: Sum
            Period: 3600
            Metric:
              Namespace: HyperPod/Spaces
              MetricName: ProbeCause
              Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}, {Name: Pace, Value: rare}, {Name: Cause, Value: evicted-user}]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      DatapointsToAlarm: 1
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      AlarmActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]
      OKActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]

  DroppedSamples:
    Type: AWS::CloudWatch::Alarm
    Condition: MakesClusterAlarms
    Properties:
      AlarmName: {"Fn::Sub": "${AWS::StackName}-dropped-samples"}
      AlarmDescription:
        Fn::Sub: >-
          The canary in ${Cluster} gave up on samples that it could not publish, so CloudWatch's figures have a gap.
          Run `kubectl -n ${Namespace} logs -l app.kubernetes.io/name=spaces-canary`.
      Namespace: HyperPod/Spaces
      MetricName: OutboxDropped
      Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}]
      Statistic: Sum
      Period: 21600
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      DatapointsToAlarm: 1
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      AlarmActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]
      OKActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]

  Leftovers:
    Type: AWS::CloudWatch::Alarm
    Condition: MakesClusterAlarms
    Properties:
      AlarmName: {"Fn::Sub": "${AWS::StackName}-leftovers"}
      AlarmDescription:
        Fn::Sub: >-
          Probes in ${Cluster} have been left over for three heartbeats, and hold quota and volumes.
          Find them with `kubectl get workspaces -A -l app.kubernetes.io/managed-by=spaces-canary`,
          then run `spaces-canary cleanup -n NAMESPACE`, which says what is left.
      Namespace: HyperPod/Spaces
      MetricName: LeftoverProbes
      Dimensions: [{Name: Cluster, Value: {Ref: Cluster}}]
      Statistic: Maximum
      Period: 300
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      DatapointsToAlarm: 3
      EvaluationPeriods: 3
      TreatMissingData: notBreaching
      AlarmActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]
      OKActions: [{"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: {"Fn::Sub": "${AWS::StackName}-${AWS::Region}"} # dashboards share one name space across regions
      DashboardBody:
        Fn::Sub: |
          {"start": "-P7D", "periodOverride": "inherit", "widgets": [
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Share of good starts: ${Probe}", "region": "${AWS::Region}", "view": "singleValue", "setPeriodToTimeRange": true, "metrics": [
                ["HyperPod/Spaces", "ProbeGood", "Cluster", "${Cluster}", "Probe", "${Probe}", {"stat": "Average", "label": "Good"}],
                ["HyperPod/Spaces", "ProbeGood", "Cluster", "${Cluster}", "Probe", "${Probe}", {"stat": "SampleCount", "label": "Probes counted"}]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Share of good starts each day, by probe", "region": "${AWS::Region}", "metrics": [
                [{"id": "e1", "label": "${!PROP('Dim.Probe')}", "expression": "SEARCH('{HyperPod/Spaces,Cluster,Probe} MetricName=\"ProbeGood\" Cluster=\"${Cluster}\"', 'Average', 86400)"}]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Slots due and probes counted: ${Probe}", "region": "${AWS::Region}", "period": ${ProbePeriod}, "metrics": [
                ["HyperPod/Spaces", "ProbeDue", "Cluster", "${Cluster}", "Probe", "${Probe}", {"stat": "SampleCount", "label": "Due"}],
                ["HyperPod/Spaces", "ProbeGood", "Cluster", "${Cluster}", "Probe", "${Probe}", {"stat": "SampleCount", "label": "Counted"}],
                ["HyperPod/Spaces", "ProbeGood", "Cluster", "${Cluster}", "Probe", "${Probe}", {"stat": "Sum", "label": "Good"}]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Seconds to Available, by path taken", "region": "${AWS::Region}", "metrics": [
                [{"id": "e1", "label": "${!PROP('Dim.Probe')} ${!PROP('Dim.Path')}", "expression": "SEARCH('{HyperPod/Spaces,Cluster,Probe,Path} MetricName=\"SpaceStartupLatency\" Cluster=\"${Cluster}\"', 'Maximum', ${ProbePeriod})"}]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Seconds in each phase: ${Probe}", "region": "${AWS::Region}", "stacked": true, "metrics": [
                [{"id": "e1", "label": "${!PROP('Dim.Phase')}", "expression": "SEARCH('{HyperPod/Spaces,Cluster,Probe,Phase} MetricName=\"SpaceStartupPhase\" Cluster=\"${Cluster}\" Probe=\"${Probe}\"', 'Average', ${ProbePeriod})"}]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Verdicts", "region": "${AWS::Region}", "stacked": true, "metrics": [
                [{"id": "e1", "label": "${!PROP('Dim.Probe')} ${!PROP('Dim.Verdict')}", "expression": "SEARCH('{HyperPod/Spaces,Cluster,Probe,Verdict} MetricName=\"ProbeVerdict\" Cluster=\"${Cluster}\"', 'Sum', ${ProbePeriod})"}]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Causes", "region": "${AWS::Region}", "stacked": true, "metrics": [
                [{"id": "e1", "label": "${!PROP('Dim.Probe')} ${!PROP('Dim.Cause')}", "expression": "SEARCH('{HyperPod/Spaces,Cluster,Probe,Cause} MetricName=\"ProbeCause\" Cluster=\"${Cluster}\"', 'Sum', ${ProbePeriod})"}]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Warm nodes and node launches: ${Probe}", "region": "${AWS::Region}", "period": ${ProbePeriod}, "metrics": [
                ["HyperPod/Spaces", "WarmNodes", "Cluster", "${Cluster}", "Probe", "${Probe}", {"stat": "Minimum", "label": "Warm nodes"}],
                ["HyperPod/Spaces", "NodeLaunchAttempts", "Cluster", "${Cluster}", "Probe", "${Probe}", {"stat": "Sum", "label": "Launch attempts"}]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "The canary itself", "region": "${AWS::Region}", "period": 300, "metrics": [
                ["HyperPod/Spaces", "HeartbeatRun", "Cluster", "${Cluster}", {"stat": "SampleCount", "label": "Heartbeats"}],
                ["HyperPod/Spaces", "LeftoverProbes", "Cluster", "${Cluster}", {"stat": "Maximum", "label": "Leftover probes"}],
                ["HyperPod/Spaces", "OutboxDropped", "Cluster", "${Cluster}", {"stat": "Sum", "label": "Dropped from the outbox"}]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Real users: median seconds to Available (needs watch)", "region": "${AWS::Region}", "metrics": [
                [{"id": "e1", "label": "${!PROP('Dim.Start')} ${!PROP('Dim.Path')}", "expression": "SEARCH('{HyperPod/Spaces,Cluster,Start,Path} MetricName=\"UserStartLatency\" Cluster=\"${Cluster}\"', 'p50', 3600)"}]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Real users: share within the target (needs watch)", "region": "${AWS::Region}", "metrics": [
                [{"id": "e1", "label": "${!PROP('Dim.Start')}", "expression": "SEARCH('{HyperPod/Spaces,Cluster,Start} MetricName=\"UserStartWithinTarget\" Cluster=\"${Cluster}\"', 'Average', 3600)"}]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Real users: share within the target each day, by team (needs watch)", "region": "${AWS::Region}", "metrics": [
                [{"id": "e1", "label": "${!PROP('Dim.Namespace')} ${!PROP('Dim.Start')}", "expression": "SEARCH('{HyperPod/Spaces,Cluster,Namespace,Start} MetricName=\"TeamStartWithinTarget\" Cluster=\"${Cluster}\"', 'Average', 86400)"}]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Real users: share within each named promise, each day (needs watch)", "region": "${AWS::Region}", "metrics": [
                [{"id": "e1", "label": "${!PROP('Dim.Promise')}", "expression": "SEARCH('{HyperPod/Spaces,Cluster,Promise} MetricName=\"PromiseStartWithinTarget\" Cluster=\"${Cluster}\"', 'Average', 86400)"}]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Real users: 90th percentile of seconds each day, by team (needs watch)", "region": "${AWS::Region}", "metrics": [
                [{"id": "e1", "label": "${!PROP('Dim.Namespace')} ${!PROP('Dim.Start')}", "expression": "SEARCH('{HyperPod/Spaces,Cluster,Namespace,Start} MetricName=\"TeamStartLatency\" Cluster=\"${Cluster}\"', 'p90', 86400)"}]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Warm pool: planned, ready and nodes (needs a plan)", "region": "${AWS::Region}", "metrics": [
                [{"id": "e1", "label": "${!PROP('Dim.Pool')} planned", "expression": "SEARCH('{HyperPod/Spaces,Cluster,Pool} MetricName=\"PoolPlanned\" Cluster=\"${Cluster}\"', 'Average', 300)"}],
                [{"id": "e2", "label": "${!PROP('Dim.Pool')} ready", "expression": "SEARCH('{HyperPod/Spaces,Cluster,Pool} MetricName=\"PoolReady\" Cluster=\"${Cluster}\"', 'Average', 300)"}],
                [{"id": "e3", "label": "${!PROP('Dim.Pool')} nodes", "expression": "SEARCH('{HyperPod/Spaces,Cluster,Pool} MetricName=\"PoolNodes\" Cluster=\"${Cluster}\"', 'Average', 300)"}]]}}
          ]}

Outputs:
  RoleArn:
    Condition: MakesRole
    Description: For IRSA, the value of the ServiceAccount's eks.amazonaws.com/role-arn annotation.
    Value: {"Fn::GetAtt": [Role, Arn]}
  TopicArn:
    Description: The topic that the alarms go to.
    Value: {"Fn::If": [MakesTopic, {Ref: Topic}, {Ref: TopicArn}]}
  DashboardName:
    Value: {Ref: Dashboard}
  ReportPolicy:
    Description: The IAM policy for whoever runs `report --cloudwatch`.
    Value: '{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":["cloudwatch:GetMetricData","cloudwatch:ListMetrics"],"Resource":"*"}]}'
