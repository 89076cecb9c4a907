#!/usr/bin/env bash
# Makes format1.tar.gz. Run it in an empty folder, with commit a10181a's `incoming` on the path.
set -u

cat >feeds.yaml <<'YAML'
databases:
  default: duckdb:///warehouse.duckdb
  lite: sqlite:///warehouse.sqlite
defaults:
  settle: 0s
  columns: [{name: k, type: integer}, {name: v, type: text}]
feeds:
  loaded: {max_rejected: 1, sequence_in_name: '(\d+)'}
  zipped: {database: lite, mode: replace, archive: {compression: zip}}
  blocked: {database: lite}
  killed: {transform: "hooks:die_if_told"}
  paused: {}
  left: {date_in_name: "%Y%m%d"}
  right: {date_in_name: "%Y%m%d"}
groups:
  pair: {feeds: [left, right]}
YAML
cat >hooks.py <<'PYTHON'
import os


def die_if_told(frame):
    if os.environ.get("DIE"):
        os.kill(os.getpid(), 9)
    return frame
PYTHON

send() { mkdir -p "feeds/$1/Input" && printf "k,v\n$3" >"feeds/$1/Input/$2"; }

send loaded a1.csv '1,x\nbad,x\n'
send loaded a2.parquet '2,text under this name\n'
send loaded a3.csv '3,x\n' && gzip -n feeds/loaded/Input/a3.csv
send zipped a.csv '1,x\n'
send blocked a1.csv '1,x\ntwo,x\n'
send blocked a2.csv '3,x\n'
send left 20260101.csv '1,x\n' && send right 20260101.csv '1,y\n'
send left 20260102.csv '2,x\n' && send right 20260102.csv 'two,y\n'
incoming run

send killed a.csv '1,x\n'
DIE=1 incoming run killed

send paused a.csv '1,x\n'
dagster asset materialize -m incoming_pipeline.definitions --select paused/claimed_file --partition a.csv

tar --create --gzip --owner=0 --group=0 --file format1.tar.gz feeds.yaml hooks.py feeds warehouse.{duckdb,sqlite}
