"""Times two servers under growing load, to find where speculation stops paying."""
