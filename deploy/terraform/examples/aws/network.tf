locals {
  network = "10.42.0.0/16"
  zones   = 3
}

data "aws_ec2_instance_type_offerings" "zones" {
  location_type = "availability-zone"

  filter {
    name   = "instance-type"
    values = [var.instance_type]
  }
}

resource "aws_vpc" "swarm" {
  cidr_block           = local.network
  enable_dns_hostnames = true
  tags                 = { Name = var.name }
}

# Each holds only its zone's NAT gateway.
resource "aws_subnet" "public" {
  count = local.zones

  vpc_id            = aws_vpc.swarm.id
  cidr_block        = cidrsubnet(local.network, 8, 100 + count.index)
  availability_zone = aws_subnet.private[count.index].availability_zone
}

resource "aws_subnet" "private" {
  count = local.zones

  vpc_id                  = aws_vpc.swarm.id
  cidr_block              = cidrsubnet(local.network, 8, 1 + count.index)
  availability_zone       = sort(data.aws_ec2_instance_type_offerings.zones.locations)[count.index]
  map_public_ip_on_launch = false

  lifecycle {
    ignore_changes = [availability_zone]
  }
}

resource "aws_internet_gateway" "outbound" {
  vpc_id = aws_vpc.swarm.id
}

resource "aws_route_table" "public" {
  vpc_id = aws_vpc.swarm.id

  route {
    cidr_block = "0.0.0.0/0"
    gateway_id = aws_internet_gateway.outbound.id
  }
}

resource "aws_route_table_association" "public" {
  count = local.zones

  subnet_id      = aws_subnet.public[count.index].id
  route_table_id = aws_route_table.public.id
}

resource "aws_eip" "outbound" {
  count = local.zones

  domain = "vpc"
}

resource "aws_nat_gateway" "outbound" {
  count = local.zones

  subnet_id     = aws_subnet.public[count.index].id
  allocation_id = aws_eip.outbound[count.index].id

  depends_on = [aws_route_table_association.public]
}

resource "aws_route_table" "private" {
  count = local.zones

  vpc_id = aws_vpc.swarm.id

  route {
    cidr_block     = "0.0.0.0/0"
    nat_gateway_id = aws_nat_gateway.outbound[count.index].id
  }
}

resource "aws_route_table_association" "private" {
  count = local.zones

  subnet_id      = aws_subnet.private[count.index].id
  route_table_id = aws_route_table.private[count.index].id
}

resource "aws_security_group" "swarm" {
  name_prefix = "${var.name}-"
  description = "Swarm ports, between its nodes only"
  vpc_id      = aws_vpc.swarm.id

  # Protocol 50 is ESP, which encrypted overlay networks use.
  dynamic "ingress" {
    for_each = [["tcp", 2377], ["tcp", 7946], ["udp", 7946], ["udp", 4789], ["50", 0]]
    content {
      protocol  = ingress.value[0]
      from_port = ingress.value[1]
      to_port   = ingress.value[1]
      self      = true
    }
  }

  egress {
    protocol    = "-1"
    from_port   = 0
    to_port     = 0
    cidr_blocks = ["0.0.0.0/0"]
  }
}
