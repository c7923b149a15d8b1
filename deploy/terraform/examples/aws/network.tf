locals {
  network         = "10.42.0.0/16"
  private_subnet  = cidrsubnet(local.network, 8, 1)
  manager_address = cidrhost(local.private_subnet, 4)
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

# Holds only the NAT gateway.
resource "aws_subnet" "public" {
  vpc_id            = aws_vpc.swarm.id
  cidr_block        = cidrsubnet(local.network, 8, 0)
  availability_zone = aws_subnet.private.availability_zone
}

resource "aws_subnet" "private" {
  vpc_id                  = aws_vpc.swarm.id
  cidr_block              = local.private_subnet
  availability_zone       = sort(data.aws_ec2_instance_type_offerings.zones.locations)[0]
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
  subnet_id      = aws_subnet.public.id
  route_table_id = aws_route_table.public.id
}

resource "aws_eip" "outbound" {
  domain = "vpc"
}

resource "aws_nat_gateway" "outbound" {
  subnet_id     = aws_subnet.public.id
  allocation_id = aws_eip.outbound.id

  depends_on = [aws_route_table_association.public]
}

resource "aws_route_table" "private" {
  vpc_id = aws_vpc.swarm.id

  route {
    cidr_block     = "0.0.0.0/0"
    nat_gateway_id = aws_nat_gateway.outbound.id
  }
}

resource "aws_route_table_association" "private" {
  subnet_id      = aws_subnet.private.id
  route_table_id = aws_route_table.private.id
}

resource "aws_security_group" "swarm" {
  name_prefix = "${var.name}-"
  description = "Swarm ports, between its nodes only"
  vpc_id      = aws_vpc.swarm.id

  dynamic "ingress" {
    for_each = [["tcp", 2377], ["tcp", 7946], ["udp", 7946], ["udp", 4789]]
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
