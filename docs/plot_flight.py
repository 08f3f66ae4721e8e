"""Draw the README's plot: the NanoBench test flight whose ATE is the median, or the worse of the middle two."""

from pathlib import Path

import matplotlib.pyplot as plt
from dinsio.benchmarks.accuracy.suites import read_flight
from dinsio.benchmarks.metrics import compare
from dinsio.firmware_bridge.fetch import data_folder, flights
from dinsio.onboard import Odometry, Trajectory

odometry, results = Odometry("crazyflie"), []
for flight in flights("nanobench", "test"):
    log = read_flight(flight.path(data_folder()))
    results.append((flight.name, compare(Trajectory.from_rows(odometry.reset().step_many(log.imu)), log.reference)))
name, result = sorted(results, key=lambda each: each[1].score.ate_rmse_m)[len(results) // 2]

figure, plots = plt.subplot_mosaic("Axx;Ayy;Azz", figsize=(10, 3.8), layout="constrained")
t = result.reference.t - result.reference.t[0]
for label, colour, position, velocity in (
    ("Vicon", "0.6", result.reference.position, result.reference_velocity),
    ("dinsio, IMU only", "C0", result.position, result.velocity),
):
    plots["A"].plot(*position.T[:2], color=colour, linewidth=1, label=label)
    for axis, values in zip("xyz", velocity.T, strict=True):
        plots[axis].plot(t, values, color=colour, linewidth=1)
        plots[axis].set_ylabel(f"{axis} (m/s)")
plots["A"].set(title=f"From above: ATE {result.score.ate_rmse_m:.2f} m", xlabel="x (m)", ylabel="y (m)")
plots["A"].set_aspect("equal", "datalim")
plots["x"].set_title(f"{name}: body velocity, RMSE {result.score.velocity_rmse_mps:.2f} m/s")
plots["z"].set_xlabel("time (s)")
figure.legend(loc="outside lower left", ncols=2, frameon=False)
figure.savefig(Path(__file__).with_name("flight.png"), dpi=100)
