"""Forward events to an MQTT broker, as JSON retained under kaadar/<stream>.

pip install paho-mqtt
python mqtt_bridge.py BROKER PORT ENDPOINT...
"""

import json
import sys
from urllib.parse import quote

import msgspec
import paho.mqtt.client as mqtt

from kaadar import Subscriber

broker, port, *endpoints = sys.argv[1:]
client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.max_queued_messages_set(10_000)  # kept for the broker while it is away
client.connect_async(broker, int(port))
client.loop_start()  # connects, and reconnects, in the background

for event in Subscriber(endpoints, events=True):
    topic = f"kaadar/{quote(event.stream)}"  # + and # in a name would be wildcards
    client.publish(topic, json.dumps(msgspec.to_builtins(event)), qos=1, retain=True)
