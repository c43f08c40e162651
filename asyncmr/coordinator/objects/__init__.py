"""The directory tree as S3's buckets and objects. Every function runs inside one transaction."""
