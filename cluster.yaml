# Ray's launcher on AWS: a CPU head, and up to 64 GPUs on spot instances. See docs/cloud.md.
# deploy/aws-access.yaml makes the roles and the security group named here. Run `ray up` from this folder.
cluster_name: orray
auth_mode: token
max_workers: 20
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2  # And AWS_DEFAULT_REGION below.
  availability_zone: us-west-2a  # Between zones, gradients would be slower, and charged for.
  cache_stopped_nodes: false  # A stopped node would keep recordings on its disk.
  security_group: {GroupName: orray}

auth: {ssh_user: ubuntu}

docker:
  # One image for all nodes, because Ray needs the same Python on each, down to the patch.
  image: rayproject/ray:2.61.0-py314-cu130
  container_name: orray
  pull_before_run: false
  disable_shm_size_detection: true
  run_options:
    - --ipc=host  # The host's /dev/shm, which Ray's object store and NCCL share.
    - --ulimit memlock=-1
    - --ulimit nofile=65536
    - --env AWS_EC2_METADATA_DISABLED=false  # Opts in to the instance's role.
    - --env AWS_DEFAULT_REGION=us-west-2
    - --env RAY_USAGE_STATS_ENABLED=0
    - "--env RAY_USAGE_STATS_REPORT_URL=off:"
    - --env RAY_JOB_STOP_WAIT_TIME_S=120  # `ray job stop` leaves time for a checkpoint.
    - --env ORRAY_CACHE_DIR=/tmp/orray-shards  # On the encrypted disk, which goes with the instance.
    - --env ORRAY_CACHE_GB=150

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # It directs jobs, and takes none of their work.
    node_config:
      <<: &machine
        # For its Docker and its NVIDIA driver. Ray's default is too old for CUDA 13.
        ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
        # The launcher's containers share the host's network. The second hop serves one that does not.
        MetadataOptions: {HttpTokens: required, HttpPutResponseHopLimit: 2}
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 300, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
      InstanceType: m6i.2xlarge
      IamInstanceProfile: {Name: orray-head}
  gpu:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 48, GPU: 4}
    node_config: &spot
      <<: *machine
      InstanceType: g6e.12xlarge
      IamInstanceProfile: {Name: orray-worker}
      InstanceMarketOptions: {MarketType: spot}
  cpu:  # For ingest, which would otherwise start GPU nodes.
    min_workers: 0
    max_workers: 4
    resources: {CPU: 32}
    node_config:
      <<: *spot
      InstanceType: m6i.8xlarge

# orray's own code comes with each job.
file_mounts:
  /opt/orray/pyproject.toml: pyproject.toml
  /opt/orray/deploy: deploy

setup_commands:
  - sh /opt/orray/deploy/install.sh
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
  - >-
    nohup setsid --fork python /opt/orray/deploy/spot_drain.py http://169.254.169.254 $RAY_HEAD_IP:6379
    </dev/null >/tmp/spot-drain.log 2>&1
