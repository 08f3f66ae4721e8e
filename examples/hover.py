"""Hover a Crazyflie from your own script, and print dinsio's estimate as it flies.

    python examples/hover.py radio://0/80/2M

THE DRONE TAKES OFF, so it needs a Flow deck, Lighthouse or mocap to hold its place.
To try this without a drone, give it the address that `dinsio emulate crazyflie` prints.
"""

import sys
import time

import cflib.crtp
from cflib.crazyflie.syncCrazyflie import SyncCrazyflie
from dinsio.firmware_bridge.tracking import track

if len(sys.argv) != 2:
    sys.exit(__doc__)

cflib.crtp.init_drivers()
with SyncCrazyflie(sys.argv[1]) as drone, track(drone) as tracker:
    time.sleep(2)  # at rest, dinsio finds its tilt and the gyro's bias
    drone.cf.supervisor.send_arming_request(True)
    time.sleep(1)
    drone.cf.high_level_commander.takeoff(0.5, 2.0, yaw=None)
    try:
        for _ in range(12):
            time.sleep(0.5)
            print(tracker.estimate)
    finally:
        drone.cf.high_level_commander.land(0.0, 2.0, yaw=None)
        time.sleep(2.5)
        drone.cf.high_level_commander.stop()

print(f"Compare it with the drone's own estimate: dinsio score {tracker.folder}")
