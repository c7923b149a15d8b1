# There is no force_destroy: while the bucket holds backups, it outlasts a mistaken destroy.
resource "aws_s3_bucket" "backups" {
  count = var.backup ? 1 : 0

  bucket_prefix = "nodekeeper-backups-"
}

resource "aws_s3_bucket_public_access_block" "backups" {
  count = var.backup ? 1 : 0

  bucket                  = aws_s3_bucket.backups[0].id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

# Managers may not delete a version, so whatever one of them deletes or overwrites can be brought back.
resource "aws_s3_bucket_versioning" "backups" {
  count = var.backup ? 1 : 0

  bucket = aws_s3_bucket.backups[0].id
  versioning_configuration {
    status = "Enabled"
  }
}

# No rule expires a current object: it would take the last backup too, once backups had stopped.
resource "aws_s3_bucket_lifecycle_configuration" "backups" {
  count = var.backup ? 1 : 0

  bucket = aws_s3_bucket_versioning.backups[0].bucket
  rule {
    id     = "deleted-backups"
    status = "Enabled"
    filter {}
    noncurrent_version_expiration {
      noncurrent_days = 30
    }
    expiration {
      expired_object_delete_marker = true
    }
  }
}

# It starts with no value. The service makes the key, so that it is never in Terraform's state.
resource "aws_secretsmanager_secret" "backup_key" {
  count = var.backup ? 1 : 0

  name_prefix = "nodekeeper-backup-key-"
  description = "The key to the backups of a Docker Swarm"
}

locals {
  backup_store   = var.backup ? "s3://${aws_s3_bucket.backups[0].id}" : null
  backup_key_arn = one(aws_secretsmanager_secret.backup_key[*].arn)

  backup_statements = [for bucket in aws_s3_bucket.backups : {
    Sid      = "Backups"
    Effect   = "Allow"
    Action   = local.permissions.backup
    Resource = [bucket.arn, "${bucket.arn}/*"]
  }]
}
