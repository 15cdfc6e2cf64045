<?php
probe();
