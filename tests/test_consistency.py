import numpy as np
import pytest
from dinsio.firmware_bridge.simulator import Airframe, Plan, simulate
from scipy.spatial.transform import Rotation

pytest.importorskip("torch")
import torch
from dinsio.training.attitude import offline_attitude
from dinsio.training.consistency import consistency

DT_S = 0.02


def window(ticks=200, mounting_deg=(0, 0, 0)):
    """True velocity and attitude at the end of each tick, and the mean force over it, from a noiseless flight."""
    airframe = Airframe(offset_mps2=(0, 0, 0), mounting_deg=mounting_deg, noise=0)
    flight = simulate(Plan(duration_s=8, speed_mps=1.5, turn_deg=120), airframe, rate_hz=500)
    ends = 3500 + 10 * np.arange(1, ticks + 1)
    turn = Rotation.from_quat(flight.truth.quaternion[ends])
    force = [np.average(flight.imu[end - 10 : end + 1, 1:4], 0, [0.5, *[1] * 9, 0.5]) for end in ends]
    parts = turn.inv().apply(flight.truth.velocity[ends]), turn.as_matrix(), np.array(force), np.ones(ticks)
    return [torch.tensor(part) for part in parts]


def rms(residual):
    return residual.square().sum(-1).mean().sqrt().item()


@pytest.mark.parametrize("mounting_deg", [(0, 0, 0), (30, -50, 110), (0, 90, 0), (180, 0, 0)])
def test_true_velocity_leaves_no_residual_at_any_tilt(mounting_deg):
    velocity, *rest = window(mounting_deg=mounting_deg)
    residual, bias = consistency(velocity, *rest, DT_S)
    assert rms(residual) < 0.003 and bias.norm() < 0.005
    assert rms(consistency(0.8 * velocity, *rest, DT_S)[0]) > 0.1


def test_a_planted_bias_is_recovered():
    velocity, attitude, force, weight = window()
    planted = torch.tensor([0.2, -0.3, 0.1], dtype=torch.float64)
    residual, bias = consistency(velocity, attitude, force + planted, weight, DT_S)
    assert bias.numpy() == pytest.approx(planted.numpy(), abs=0.005) and rms(residual) < 0.003


def test_a_batch_equals_its_windows_and_unweighted_ticks_do_not_count():
    velocity, attitude, force, weight = (part.unflatten(0, (2, 100)) for part in window())
    weight[1, 60:], velocity[1, 60:] = 0, 99
    residual, bias = consistency(velocity, attitude, force, weight, DT_S)
    alone = consistency(velocity[1, :60], attitude[1, :60], force[1, :60], weight[1, :60], DT_S)
    assert torch.allclose(residual[1, :60], alone[0]) and torch.allclose(bias[1], alone[1])


def test_gradients_flow_through_the_solve():
    velocity, attitude, force, weight = window(ticks=8)
    inputs = [part.requires_grad_() for part in (velocity, attitude, force)]
    assert torch.autograd.gradcheck(lambda *parts: consistency(*parts, weight, DT_S), inputs)


@pytest.mark.parametrize(("ticks", "weight"), [(1, 1.0), (2, 1.0), (500, 1.0), (50, 0.0)])
def test_a_short_motionless_or_empty_window_stays_finite(ticks, weight):
    velocity = torch.zeros(ticks, 3, requires_grad=True)
    attitude, force = torch.eye(3).expand(ticks, 3, 3), torch.tensor([0, 0, 9.81]).expand(ticks, 3)
    residual, bias = consistency(velocity, attitude, force, torch.full((ticks,), weight), DT_S)
    residual.square().sum().backward()
    assert rms(residual) < 1e-4 and bias.norm() < 1e-4 and velocity.grad.isfinite().all()


def test_tilt_for_the_loss_comes_from_the_imu_alone():
    flight = simulate(Plan(speed_mps=1), Airframe(offset_mps2=(0, 0, 0), mounting_deg=(100, 20, -40)), rate_hz=50)
    found = Rotation.from_quat(offline_attitude(flight.imu[:, 1:], DT_S, 4.0))
    ups = (turn.inv().apply([0, 0, 1]) for turn in (found, Rotation.from_quat(flight.truth.quaternion)))
    assert np.degrees(np.linalg.norm(np.subtract(*ups), axis=1).mean()) < 1.5
