"""The part of Solr's HTTP API that pysolr uses, under /solr/NAME/."""
