"""Spark, on a local cluster of two executor processes, beside MLlib's evaluators."""

import polconf as pcf
from benchmarks.harness import Case
from tests.warehouses import servers

TITLE = "Spark, on two executors of one core each"
RATES = ("accuracy", "precision", "recall", "fpr", "f1")


def mllib_auc(rows):
    from pyspark.ml.evaluation import BinaryClassificationEvaluator

    evaluator = BinaryClassificationEvaluator(rawPredictionCol="p", labelCol="y", numBins=0)
    return [evaluator.evaluate(rows)]


def mllib_rates(rows):
    """All from one pass. The Python evaluator would make a pass for each."""
    from pyspark.ml.evaluation import MulticlassClassificationEvaluator

    evaluator = MulticlassClassificationEvaluator(predictionCol="yhat", labelCol="y")
    evaluator._transfer_params_to_java()
    metrics = evaluator._java_obj.getMetrics(rows._jdf)
    by_label = (metrics.precision, metrics.recall, metrics.falsePositiveRate, metrics.fMeasure)
    return [metrics.accuracy(), *(rate(1.0) for rate in by_label)]


def works(session, data, count):
    rows = session.read.parquet(data.write(f"spark_{count}", data.frame.head(count)))
    rows = rows.withColumn("yhat", rows.yhat.cast("double"))
    evaluation = pcf.binary(rows, truth="y", pred="yhat", score="p")

    def ours(*names):
        return lambda: evaluation.metrics(names).collect().select(names)

    both = {"MLlib, no binning": lambda: mllib_auc(rows) + mllib_rates(rows)}
    yield Case(f"roc_auc and five rates, {count:,} rows", ours("roc_auc", *RATES), both, faster=5)
    yield Case(
        f"five rates, {count:,} rows", ours(*RATES), {"MLlib": lambda: mllib_rates(rows)}, faster=1
    )


def cases(data):
    with servers.spark("local-cluster[2,1,4096]", {"spark.executor.memory": "4g"}) as session:
        # Long work is timed once, so the executors compile both sides' code on fewer rows first.
        case = next(works(session, data, data.rows // 30))
        for work in (case.ours, *case.others.values()):
            work()
        # MLlib would take minutes over all the rows.
        yield from works(session, data, data.rows * 2 // 5)
