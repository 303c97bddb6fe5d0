"""Feed a kaadar server from an Acconeer A121, set up as in one of the training recordings.

pip install acconeer-exptool
python acconeer_a121.py RECORDING.h5 SERIAL_PORT [ENDPOINT [STREAM]]
"""

import sys

from acconeer.exptool import a121

from kaadar import Client

recording, port, *address = sys.argv[1:]
with a121.Client.open(serial_port=port) as sensor, Client(*address, drop_oldest=True) as client:
    sensor.setup_session(a121.load_record(recording).session_config)
    sensor.start_session()
    while True:
        result = sensor.get_next()
        if isinstance(result, list):  # an extended session gives groups of sensors
            (result,) = result[0].values()
        client.send(result.frame)  # (sweeps, points), complex
