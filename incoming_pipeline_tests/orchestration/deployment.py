"""A project's definitions and an instance, driven in this process as the daemon drives them."""

import dagster as dg

from incoming_pipeline import build_definitions

ASSETS = ("claimed_file", "validated_frame", "loaded_table", "archived_file")


def key(path):
    return dg.AssetKey(path.split("/"))


def values(metadata):
    return {name: entry.value for name, entry in metadata.items()}


def failure(result):
    [event] = result.get_step_failure_events()
    return event.step_failure_data.user_failure_data.description


class Deployment:
    def __init__(self, site, instance):
        self.site, self.instance = site, instance
        self._cursors = {}
        self._loaded = None, None

    @property
    def definitions(self):
        path = self.site.root / "feeds.yaml"
        if self._loaded[0] != path.read_text():
            self._loaded = path.read_text(), build_definitions(path)
        return self._loaded[1]

    def launch(self, job, **options):
        found = self.definitions.resolve_job_def(job)
        return found.execute_in_process(instance=self.instance, raise_on_error=False, **options)

    def materialize(self, partition, *assets, group="f"):
        selection = [*map(key, assets)] or None
        return self.launch(f"{group}_job", partition_key=partition, asset_selection=selection)

    def operate(self, verb, group="f", **config):
        ops = {f"{group}__{verb}": {"config": config}}
        return self.launch(f"{group}_{verb}", run_config={"ops": ops})

    def tick(self, name="f_sensor"):
        repository = self.definitions.get_repository_def()
        with dg.build_sensor_context(
            cursor=self._cursors.get(name),
            repository_def=repository,
            sensor_name=name,
            instance_ref=self.instance.get_ref(),
        ) as context:
            tick = repository.get_sensor_def(name).evaluate_tick(context)
        self._cursors[name] = tick.cursor
        return tick

    def tick_schedule(self, name="f_schedule", at=None):
        repository = self.definitions.get_repository_def()
        with dg.build_schedule_context(
            instance_ref=self.instance.get_ref(),
            repository_def=repository,
            scheduled_execution_time=at,
        ) as context:
            return repository.get_schedule_def(name).evaluate_tick(context)

    def serve(self, tick):
        """Execute the one run that a tick has requested."""
        [request] = tick.run_requests
        return self.launch(request.job_name, partition_key=request.partition_key, tags=request.tags)

    def add_run(self, status, job="f_job"):
        """A run that some other process is supposed to be executing."""
        found = self.definitions.resolve_job_def(job)
        return self.instance.create_run_for_job(found, status=status, tags=found.run_tags)

    def materializations(self, asset):
        records = self.instance.fetch_materializations(key(asset), 100, ascending=True).records
        return [record.asset_materialization for record in records]

    def partitions(self, asset):
        return [event.partition for event in self.materializations(asset)]

    def facts(self, asset):
        return values(self.materializations(asset)[-1].metadata)

    def event_log(self):
        runs = self.instance.get_runs()
        entries = [entry for run in runs for entry in self.instance.all_logs(run.run_id)]
        return "\n".join(map(dg.serialize_value, [*runs, *entries]))
