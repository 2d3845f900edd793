# A CloudFormation stack with what cluster.yaml names. Ray's own would give the head all of S3 and the
# workers none, and open SSH to the world.
AWSTemplateFormatVersion: "2010-09-09"
Description: Roles and a security group for an orray cluster in the default VPC

Parameters:
  Bucket:
    Type: String
    Description: The bucket that holds datasets and runs
  SshFrom:
    Type: String
    Description: Your addresses, such as 203.0.113.7/32
    AllowedPattern: '(\d{1,3}\.){3}\d{1,3}/([1-9]|[12]\d|3[0-2])'

Resources:
  Group:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupName: orray
      GroupDescription: SSH from outside, and anything between the nodes
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: {Ref: SshFrom}}
  BetweenNodes:  # Ray and NCCL choose their ports as they go.
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: {"Fn::GetAtt": [Group, GroupId]}
      SourceSecurityGroupId: {"Fn::GetAtt": [Group, GroupId]}
      IpProtocol: "-1"

  Storage:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:ListBucket, s3:ListBucketMultipartUploads, s3:GetBucketLocation]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::${Bucket}"}
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::${Bucket}/*"}

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [{Ref: Storage}]
  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [{Ref: Storage}]
      Policies:
        - PolicyName: autoscaler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [ec2:Describe*, ec2:RunInstances]
                Resource: "*"
              - Effect: Allow
                Action: ec2:CreateTags
                Resource: "*"
                Condition: {StringEquals: {"ec2:CreateAction": RunInstances}}
              - Effect: Allow  # On this cluster's instances only.
                Action: [ec2:CreateTags, ec2:TerminateInstances]
                Resource: "*"
                Condition: {StringEquals: {"aws:ResourceTag/ray-cluster-name": orray}}
              - Effect: Allow
                Action: iam:PassRole
                Resource: {"Fn::GetAtt": [WorkerRole, Arn]}
              - Effect: Allow  # An account's first spot request makes this role.
                Action: iam:CreateServiceLinkedRole
                Resource: "*"
                Condition: {StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}}
              - Effect: Allow  # To look up the AMI.
                Action: ssm:GetParameters
                Resource: {"Fn::Sub": "arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/deeplearning/*"}

  Worker:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: orray-worker, Roles: [{Ref: WorkerRole}]}
  Head:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: orray-head, Roles: [{Ref: HeadRole}]}
