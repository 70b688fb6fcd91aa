"""What the variables of a launcher say about this process."""

import pytest

from puzzlelib import ranks

BATCH = {
    "SLURM_JOB_ID": 7,
    "SLURM_NTASKS": 8,
    "SLURM_TASKS_PER_NODE": 8,
    "SLURM_LOCALID": 0,
    "SLURM_NODEID": 0,
}
STEP = BATCH | {"SLURM_STEP_NUM_TASKS": 8, "SLURM_STEP_TASKS_PER_NODE": "3(x2),2", "SLURM_LOCALID": 1}
PMIX = STEP | {"PMIX_NAMESPACE": "slurm.pmix.7.0", "PMIX_RANK": 1}
ONE_TASK = {"SLURM_STEP_NUM_TASKS": 1, "SLURM_STEP_TASKS_PER_NODE": 1, "SLURM_LOCALID": 0}
ALONE = 1, 0, 1
# The variables, and the size, the local rank and the local size that they stand for.
CASES = {
    "srun --mpi=pmix": (PMIX, (8, 1, 3)),
    "on the second node": (PMIX | {"SLURM_NODEID": 1}, (8, 1, 3)),
    "on the last node": (PMIX | {"SLURM_NODEID": 2}, (8, 1, 2)),
    "srun --mpi=pmi2": (STEP | {"PMI_SIZE": 8}, (8, 1, 3)),
    "srun --mpi=none": (STEP, ALONE),
    "one task": (PMIX | ONE_TASK, ALONE),
    "a batch script": (BATCH, ALONE),
    "a batch script that a rank submitted": (PMIX | {"SLURM_JOB_ID": 71}, ALONE),
    "MPICH's mpiexec in a job": (
        PMIX | ONE_TASK | {"PMI_SIZE": 6, "MPI_LOCALRANKID": 3, "MPI_LOCALNRANKS": 4},
        (6, 3, 4),
    ),
    "Open MPI's mpiexec -n 1 in a step": (PMIX | {"OMPI_COMM_WORLD_SIZE": 1}, ALONE),
}


@pytest.mark.parametrize("case", CASES)
def test_a_process_knows_its_place(monkeypatch, case):
    variables, expected = CASES[case]
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(ranks, "_world", ranks.World())
    monkeypatch.setattr(ranks, "_MpiWorld", lambda size: type("Joined", (), {"size": size}))
    assert (ranks.join().size, ranks.local_rank(), ranks.local_size()) == expected
